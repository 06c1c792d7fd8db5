#include "lockstep/logs.h"

#include "core/convert.h"
#include "core/fail.h"
#include "graph/lazy.h"
#include "lockstep/ops.h"

namespace lockstep {

Logs::Logs(std::initializer_list<std::pair<std::string, Value>> entries) {
  for (const auto& [name, value] : entries) set(name, value);
}

void Logs::set(const std::string& name, Value value) {
  if (has(name)) {
    values_[detail::index_of_name(names_, name)] = std::move(value);
  } else {
    names_.push_back(name);
    values_.push_back(std::move(value));
  }
}

void Logs::merge(const Logs& other, const std::string& prefix) {
  for (size_t i = 0; i < other.names_.size(); ++i) set(prefix + other.names_[i], other.values_[i]);
}

bool Logs::has(std::string_view name) const { return contains(names_, name); }

const Logs::Value& Logs::find(std::string_view name) const {
  if (!has(name)) fail("the logs have no \"{}\"; they have: {}", name, join(names_));
  return values_[detail::index_of_name(names_, name)];
}

double Logs::operator[](std::string_view name) const {
  const Array value = array(name);
  require(value.size() == 1, "the log \"{}\" has shape {}; read it with array()", name,
          value.shape());
  return value.item();
}

Array Logs::array(std::string_view name) const {
  const Value& value = find(name);
  if (LazyNode::of(value.tensor_) != nullptr) return value.tensor_.value();
  require(value.fetch_ != nullptr,
          "the log \"{}\" has no numbers while its step is traced; read it with tensor()", name);
  return value.fetch_();
}

Tensor Logs::tensor(std::string_view name) const {
  const Value& value = find(name);
  const auto narrowed = [](const Array& x) { return x.astype(compute_dtype_of(x.dtype())); };
  return value.fetch_ ? constant(narrowed(value.fetch_())) : value.tensor_;
}

}  // namespace lockstep
