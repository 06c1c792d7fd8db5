#include <mutex>

#include "core/dtypes.h"
#include "core/fail.h"
#include "graph/autodiff.h"
#include "graph/lazy.h"
#include "lockstep/ops.h"
#include "runtime/lazy_values.h"
#include "runtime/step_context.h"

namespace lockstep {

namespace {

/// Code that is traced runs once. That suits only giving a new variable its first value.
bool is_frozen_by_trace(const Variable& variable) {
  if (!Trace::active()) return false;
  const StepContext* context = StepContext::find();
  return context == nullptr || context->is_lazy() || context->has_used(variable) ||
         state_of(variable).made_in_step != context->number();
}

void expect_settable(const Variable& variable) {
  require(!is_frozen_by_trace(variable),
          "variable \"{}\": set_value() inside a step would happen once, and not in each run. Use "
          "assign()",
          variable.name());
}

Tensor read_outside_bodies(const Variable& variable) {
  StepContext& context = StepContext::current();
  if (!context.is_lazy()) return context.versions_of(variable).back();
  Variable::State& state = state_of(variable);
  state.compute_initial_value();
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (!state.lazy_value.defined()) {
    state.is_shared = state.on_host.defined();
    state.lazy_value =
        LazyNode::leaf(state.is_shared ? state.on_host : state.copy_to_host(), &state);
  }
  return state.lazy_value;
}

void assign_outside_steps(const Variable& variable, const Tensor& value) {
  const Array computed = shared_value_of(value);
  expect_settable(variable);
  state_of(variable).take_over([&] { return Array(computed); });
  state_of(variable).is_shared = true;
}

Cell cell_of(const Variable& variable) {
  const auto write = [variable](const Tensor& value) {
    StepContext& context = StepContext::current();
    context.is_lazy() ? assign_outside_steps(variable, value)
                      : context.versions_of(variable).push_back(value);
  };
  return {&state_of(variable), [variable] { return read_outside_bodies(variable); }, write};
}

/// For each variable, the tensors that `loss` may have read it as: before an assignment or after.
std::vector<TensorList> reads_of(const std::vector<Variable>& variables, const Tensor& loss) {
  std::vector<TensorList> reads;
  std::multimap<const void*, Tensor> leaves;
  if (!Trace::active()) leaves = LazyNode::leaves_of(loss);
  for (const Variable& variable : variables) {
    TensorList& own = reads.emplace_back();
    if (Trace::in_body()) {
      own = {Trace::current().tensor_of(Trace::current().use_of(cell_of(variable)).parameter)};
    } else if (Trace::active()) {
      own = StepContext::current().versions_of(variable);
    } else {
      own = {read_outside_bodies(variable)};
      for (auto [leaf, end] = leaves.equal_range(&state_of(variable)); leaf != end; ++leaf) {
        if (LazyNode::of(leaf->second) != LazyNode::of(own[0])) own.push_back(leaf->second);
      }
    }
  }
  return reads;
}

}  // namespace

Variable::Variable(const Array& initial_value, VariableOptions options)
    : state_(std::make_shared<State>(
          State{std::move(options), {initial_value.dtype(), initial_value.shape()}})) {
  require(initial_value.defined(), "variable \"{}\": the array is undefined", name());
  if (initial_value.dtype() == DType::String) refuse_text();
  state_->on_host = initial_value.clone();
  if (const StepContext* context = StepContext::find()) state_->made_in_step = context->number();
}

Variable::State& Variable::state() const {
  require(defined(), "the variable is undefined");
  return *state_;
}

const std::string& Variable::name() const { return state().options.name; }
DType Variable::dtype() const { return state().type.dtype; }
const Shape& Variable::shape() const { return state().type.shape; }
bool Variable::trainable() const { return state().options.trainable; }

Array Variable::value() const {
  require(!is_frozen_by_trace(*this),
          "variable \"{}\": value() inside a step would keep this one value for all its runs. Use "
          "read(), or the variable itself",
          name());
  return state().copy_to_host();
}

void Variable::set_value(const Array& value) const {
  require(value.shape() == shape(), "variable \"{}\" has shape {}, but the value has shape {}",
          name(), shape(), value.shape());
  expect_settable(*this);
  state_->take_over([&] { return value.dtype() == dtype() ? value.clone() : value; });
}

Tensor Variable::read() const {
  const Tensor value = Trace::read(cell_of(*this));
  return dtype() == DType::Float32 ? cast(value, StepContext::current().compute_dtype) : value;
}

void Variable::assign(const Tensor& value) const {
  require(value.shape() == shape(),
          "variable \"{}\" has shape {}, but was assigned a tensor of shape {}", name(), shape(),
          value.shape());
  Trace::write(cell_of(*this), cast(value, dtype()));
}

void Variable::assign_add(const Tensor& value) const {
  assign(Trace::read(cell_of(*this)) + value);
}

void Variable::assign_sub(const Tensor& value) const {
  assign(Trace::read(cell_of(*this)) - value);
}

std::vector<Gradient> gradients(const Tensor& loss, const std::vector<Variable>& variables) {
  require(is_float(loss.dtype()), "only floats have gradients; the loss is {}", loss.dtype());
  StepContext::current().finite_checks.note_gradients(variables);
  TensorList sources;
  const std::vector<TensorList> reads = reads_of(variables, loss);
  for (const TensorList& own : reads) append(sources, own);
  const TensorList parts = backpropagate({loss}, {ones_like(loss)}, sources);
  std::vector<Gradient> found;
  auto part = parts.begin();
  for (const Variable& variable : variables) {
    Tensor total;
    for (const auto end = part + count_of(reads[found.size()]); part != end; ++part) {
      if (part->defined()) total = total.defined() ? total + *part : *part;
    }
    found.push_back({variable, total});
  }
  return found;
}

}  // namespace lockstep
