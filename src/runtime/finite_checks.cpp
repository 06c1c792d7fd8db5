#include "runtime/finite_checks.h"

#include <cmath>
#include <set>

#include "core/fail.h"
#include "lockstep/ops.h"
#include "runtime/step_context.h"

namespace lockstep {
namespace {

Tensor sum_of_magnitudes(const Tensor& x) { return sum(abs(cast(x, DType::Float32))); }

/// A bound on the elements of a large gradient, from the smaller values that it is made of.
/// Checks precede all updates, so summing the gradient itself would cost a pass over it, and keep
/// it in memory until all the others are made. Undefined if there is no such short cut.
Tensor bound_from_operands(const Tensor& gradient, int depth = 0) {
  constexpr int64_t kLarge = 1 << 15;
  constexpr int kDeepest = 6;
  const int64_t size = gradient.shape().elements();
  if (size < kLarge || depth > kDeepest) return {};
  const auto operand = [&](int index) { return Trace::operand_of(gradient, index); };
  const auto size_of_operand = [&](int index) { return operand(index).shape().elements(); };
  switch (Trace::producer_of(gradient).op) {
    case Op::Convert:
    case Op::Reshape:
    case Op::Transpose: return bound_from_operands(operand(0), depth + 1);
    case Op::ScatterAdd:
      return size_of_operand(0) < size ? sum_of_magnitudes(operand(0)) : Tensor();
    case Op::MatMul:
      if (size_of_operand(0) + size_of_operand(1) > size) return {};
      return sum_of_magnitudes(operand(0)) * sum_of_magnitudes(operand(1));
    case Op::Add: {
      const Tensor first = bound_from_operands(operand(0), depth + 1);
      const Tensor second = bound_from_operands(operand(1), depth + 1);
      if (!first.defined() && !second.defined()) return {};
      return (first.defined() ? first : sum_of_magnitudes(operand(0))) +
             (second.defined() ? second : sum_of_magnitudes(operand(1)));
    }
    default: return {};
  }
}

void check_gradient(StepContext& context, const Gradient& witness) {
  context.add_check(is_finite(witness.value), witness.value,
                    {text("the gradient of {} is {{}}", context.describe(witness.variable)), true});
}

}  // namespace

bool is_all_finite(const Array& array) {
  if (!is_float(array.dtype())) return true;
  const Array values = array.astype(DType::Float32);
  const float* const first = values.data<float>();
  return std::all_of(first, first + values.size(), [](float x) { return std::isfinite(x); });
}

void FiniteChecks::note_update(const Gradient& gradient, bool clips_values) {
  const Tensor& value = gradient.value;
  Tensor witness =
      clips_values ? sum(where(equal(value, value), 0, value)) : bound_from_operands(value);
  if (!witness.defined()) witness = sum(value);
  // A body's tensors cannot wait for the end of the step, and lazy code has no such end.
  StepContext& context = StepContext::current();
  if (!Trace::in_body() && !context.is_lazy())
    return witnesses_.push_back({gradient.variable, witness});
  if (is_on) check_gradient(context, {gradient.variable, witness});
}

void FiniteChecks::note_gradients(const std::vector<Variable>& weights) {
  if (!StepContext::current().is_lazy()) append(differentiated_, weights);
}

std::set<const Variable::State*> FiniteChecks::trained() const {
  std::set<const Variable::State*> weights;
  for (const Gradient& witness : witnesses_) weights.insert(&state_of(witness.variable));
  for (const Variable& weight : differentiated_) weights.insert(&state_of(weight));
  return weights;
}

// A NaN spreads backwards from where it arose, so the last weight that has one says the most.
void FiniteChecks::add_to(StepContext& context) const {
  if (!is_on) return;
  const Trace::Scope scope("optimizer");
  std::set<const Variable::State*> checked;
  for (const Gradient& witness : std::vector(witnesses_.rbegin(), witnesses_.rend())) {
    checked.insert(&state_of(witness.variable));
    check_gradient(context, witness);
  }
  for (const Variable& weight : std::vector(differentiated_.rbegin(), differentiated_.rend())) {
    const TensorList& versions = context.versions_of(weight);
    if (versions.size() == 1 || !checked.insert(&state_of(weight)).second) continue;
    const Tensor total = sum(versions.back());
    context.add_check(
        is_finite(total), total,
        {text("the update from the gradient of {} is {{}}", context.describe(weight)), true});
  }
}

}  // namespace lockstep
