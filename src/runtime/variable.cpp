#include <numbers>

#include "core/convert.h"
#include "core/fail.h"
#include "core/random.h"
#include "graph/autodiff.h"
#include "lockstep/ops.h"
#include "ops/random.h"
#include "runtime/step_context.h"

namespace lockstep {

namespace {

/// So that running out of memory says for what.
template <class Make>
auto naming_variable(const Variable::State& variable, const Make& make) {
  try {
    return make();
  } catch (const Error& error) {
    fail("variable \"{}\": {}", variable.options.name, error.what());
  }
}

}  // namespace

Array Variable::State::copy_to_host() const {
  return naming_variable(*this, [&] {
    if (!on_device)
      return on_host.defined() ? on_host.clone() : Array::zeros(type.shape, type.dtype);
    if (const auto strategy = holder.lock()) ++strategy->variable_downloads;
    return on_device->download();
  });
}

void Variable::State::take_over(const std::function<Array()>& make) {
  on_host = naming_variable(*this, [&] { return make().astype(type.dtype); });
  on_device.reset();
}

Buffer* Variable::State::bring_to(const std::shared_ptr<Strategy::State>& strategy) {
  if (!on_device || holder.owner_before(strategy) || strategy.owner_before(holder)) {
    on_device = strategy->device->upload(on_host.defined() ? on_host : copy_to_host());
    on_host = {};
    holder = strategy;
  }
  return on_device.get();
}

void Variable::State::set_to_zero() {
  on_host = {};
  on_device.reset();
}

Variable zero_variable(const Type& type, std::string name) {
  Variable variable(Array::zeros({}), {.name = std::move(name), .trainable = false});
  variable.state().type = type;
  variable.state().set_to_zero();
  return variable;
}

Variable::Variable(const Array& initial_value, VariableOptions options)
    : state_(std::make_shared<State>(State{
          std::move(options), {compute_dtype_of(initial_value.dtype()), initial_value.shape()}})) {
  set_value(initial_value);
}

Variable::State& Variable::state() const {
  require(defined(), "the variable is undefined");
  return *state_;
}

const std::string& Variable::name() const { return state().options.name; }
DType Variable::dtype() const { return state().type.dtype; }
const Shape& Variable::shape() const { return state().type.shape; }
bool Variable::trainable() const { return state().options.trainable; }
Array Variable::value() const { return state().copy_to_host(); }

void Variable::set_value(const Array& value) const {
  require(value.shape() == shape(), "variable \"{}\" has shape {}, but the value has shape {}",
          name(), shape(), value.shape());
  state_->on_host = value.dtype() == dtype() ? value.clone() : value.astype(dtype());
  state_->on_device.reset();
}

Tensor Variable::read() const {
  StepContext& context = StepContext::current();
  const Tensor& value = context.versions_of(*this).back();
  return is_float(dtype()) ? cast(value, context.compute_dtype) : value;
}

void Variable::assign(const Tensor& value) const {
  require(value.shape() == shape(),
          "variable \"{}\" has shape {}, but was assigned a tensor of shape {}", name(), shape(),
          value.shape());
  StepContext& context = StepContext::current();
  context.expect_outside_loop("assign to a variable");
  const Tensor fresh = stop_gradient(cast(value, dtype()));
  context.versions_of(*this).push_back(fresh);
}

void Variable::assign_add(const Tensor& value) const {
  assign(StepContext::current().versions_of(*this).back() + value);
}

void Variable::assign_sub(const Tensor& value) const {
  assign(StepContext::current().versions_of(*this).back() - value);
}

// The loss may have read a variable before an assignment or after it, so every version counts.
std::vector<Gradient> gradients(const Tensor& loss, const std::vector<Variable>& variables) {
  require(is_float(loss.dtype()), "only floats have gradients; the loss is {}", loss.dtype());
  StepContext::current().finite_checks.note_gradients(variables);
  TensorList sources;
  for (const Variable& variable : variables)
    append(sources, StepContext::current().versions_of(variable));
  const TensorList parts = backpropagate({loss}, {ones_like(loss)}, sources);
  std::vector<Gradient> found;
  auto part = parts.begin();
  for (const Variable& variable : variables) {
    Tensor total;
    for (const auto end = part + count_of(StepContext::current().versions_of(variable));
         part != end; ++part) {
      if (part->defined()) total = total.defined() ? total + *part : *part;
    }
    found.push_back({variable, total});
  }
  return found;
}

RandomStream::RandomStream(std::optional<int64_t> seed)
    : counter_(zero_variable({DType::Int32, {}}, "random_counter")) {
  const uint64_t key = make_key(seed);
  for (unsigned i = 0; i < key_.size(); ++i) {
    key_[i] = Variable(Array::full({}, static_cast<int32_t>(key >> (32 * i)), DType::Int32),
                       {.name = "random_key", .trainable = false});
  }
}

Tensor RandomStream::uniform(const Shape& shape) const {
  const Tensor low_key = key_[0].read();
  const Tensor high_key = key_[1].read();
  const Tensor draw = counter_.read();
  counter_.assign(draw + 1);
  return uniform_from_words(random_words(shape, low_key, high_key, draw));
}

Tensor RandomStream::normal(const Shape& shape) const {
  const Tensor radius = sqrt(-2 * log(1 - uniform(shape)));
  return radius * cos(2 * std::numbers::pi * uniform(shape));
}

}  // namespace lockstep
