#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lockstep/tensor.h"

namespace lockstep {

/// Named results, in order. A traced step returns tensors in one; the caller gets their values in
/// another, which stay on the device until they are read.
class Logs {
 public:
  class Value {
   public:
    Value(Tensor tensor) : tensor_(std::move(tensor)) {}
    Value(const Tensors& tensors) : tensor_(tensors.single()) {}
    Value(const Array& array) : fetch_([array] { return array; }) {}
    Value(double number) : Value(Array::full({}, number, DType::Float64)) {}
    explicit Value(std::function<Array()> fetch) : fetch_(std::move(fetch)) {}

   private:
    friend class Logs;

    Tensor tensor_;
    std::function<Array()> fetch_;
  };

  Logs() = default;
  Logs(std::initializer_list<std::pair<std::string, Value>> entries);

  void set(const std::string& name, Value value);
  /// Sets every entry of `other`, with `prefix` before its name.
  void merge(const Logs& other, const std::string& prefix = "");

  const std::vector<std::string>& names() const { return names_; }
  bool has(std::string_view name) const;
  /// An entry of one number. Each of these three throws if there is no such name.
  double operator[](std::string_view name) const;
  Array array(std::string_view name) const;
  Tensor tensor(std::string_view name) const;

 private:
  const Value& find(std::string_view name) const;

  std::vector<std::string> names_;
  std::vector<Value> values_;
};

}  // namespace lockstep
