#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/ops/control.h"

namespace lockstep {

struct VariableOptions {
  std::string name = "variable";
  bool trainable = true;
  /// Optimizers apply this after each update.
  std::function<Tensor(const Tensor&)> constraint{};
};

/// An array that lasts from step to step. It moves to whichever device uses it and stays there.
/// Copies refer to the same variable.
class Variable {
 public:
  struct State;

  Variable() = default;
  /// With the array's dtype.
  explicit Variable(const Array& initial_value, VariableOptions options = {});

  bool defined() const { return state_ != nullptr; }
  const std::string& name() const;
  DType dtype() const;
  const Shape& shape() const;
  bool trainable() const;

  // On the host, between steps; inside one they throw. Setting a value never recompiles.
  Array value() const;
  void set_value(const Array& value) const;

  // As tensors. A read sees the assignments before it. Outside a step, those happen at once.
  Tensor read() const;
  operator Tensor() const { return read(); }
  void assign(const Tensor& value) const;
  void assign_add(const Tensor& value) const;
  void assign_sub(const Tensor& value) const;

  bool operator==(const Variable&) const = default;

 private:
  friend struct Internals;
  State& state() const;

  std::shared_ptr<State> state_;
};

struct Gradient {
  Variable variable;
  /// Undefined if the loss does not depend on the variable.
  Tensor value;
};

/// The derivatives of the sum of `loss`.
std::vector<Gradient> gradients(const Tensor& loss, const std::vector<Variable>& variables);
inline std::vector<Gradient> gradients(const Tensor& loss,
                                       std::initializer_list<Variable> variables) {
  return gradients(loss, std::vector(variables));
}

/// Random tensors that differ from draw to draw and from step to step, but not between devices or
/// replica counts.
class RandomStream {
 public:
  /// Without a seed it takes the next key of `set_random_seed`.
  explicit RandomStream(std::optional<std::int64_t> seed = {});

  /// In [0, 1).
  Tensor uniform(const Shape& shape) const;
  Tensor normal(const Shape& shape) const;
  /// From `low` up to, but without, `high`.
  Tensor integers(const Shape& shape, std::int64_t low, std::int64_t high,
                  DType dtype = DType::Int32) const;
  /// For logits of (..., classes), int32 classes of (..., count), by the odds of their softmax.
  Tensor categorical(const Tensor& logits, std::int64_t count = 1) const;
  /// The numbers below `count`, in a random order.
  Tensor permutation(std::int64_t count) const;
  Tensor shuffle(const Tensor& x, int axis = 0) const;
  /// Int32 values with all their bits random.
  Tensor bits(const Shape& shape) const;
  /// The number of draws so far.
  const Variable& counter() const { return counter_; }
  /// The two words of its key, and the counter.
  std::vector<Variable> variables() const { return {key_[0], key_[1], counter_}; }

 private:
  // Variables too, so that a checkpoint holds them.
  std::array<Variable, 2> key_;
  Variable counter_;
};

}  // namespace lockstep
