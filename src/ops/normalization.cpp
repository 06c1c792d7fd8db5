#include "ops/families.h"

namespace lockstep {
namespace {

Types infer_softmax(const Types& inputs, const Attributes& /*attributes*/) {
  expect_floats(inputs);
  require(!expect_alike(inputs, 1).shape.empty(), "expected at least one axis");
  return inputs;
}

AxisRule softmax_axes(const Signature& s) {
  return all_axes_but(s, {s.inputs[0].shape.rank() - 1});
}

// Sums of exponentials need more bits than bfloat16 has.
Tensor widened(const Tensor& x) { return cast(x, accumulator_of(x.dtype())); }

Tensor below_maximum(const Tensor& x) { return widened(x) - max(widened(x), {-1}, true); }

TensorList decompose_softmax(const TensorList& inputs, const Attributes& /*attributes*/) {
  const Tensor weights = exp(below_maximum(inputs[0]));
  return {cast(weights * (1 / sum(weights, {-1}, true)), inputs[0].dtype())};
}

TensorList decompose_log_softmax(const TensorList& inputs, const Attributes& /*attributes*/) {
  const Tensor shifted = below_maximum(inputs[0]);
  return {cast(shifted - log(sum(exp(shifted), {-1}, true)), inputs[0].dtype())};
}

Types infer_normalize(const Types& inputs, const Attributes& attributes) {
  expect_floats(inputs);
  const Type moments =
      rules_of(Op::ReduceSum).infer(inputs, std::get<NormalizeSpec>(attributes).axes).front();
  return {inputs[0], moments, moments};
}

TensorList decompose_normalize(const TensorList& inputs, const Attributes& attributes) {
  const auto& [axes, epsilon] = std::get<NormalizeSpec>(attributes);
  const Tensor& x = inputs[0];
  const Tensor average = mean(x, axes, true);
  const Tensor variance = mean(square(x - average), axes, true);
  return {(x - average) * rsqrt(variance + epsilon), average, variance};
}

TensorList normalize_gradient(const Backward& b) {
  const auto& [axes, epsilon] = b.node.get<NormalizeSpec>();
  const Tensor& average = b.outputs[1];
  const Tensor dy = or_zeros(b.dy(), b.y());
  Tensor dx = (dy - mean(dy, axes, true) - b.y() * mean(dy * b.y(), axes, true)) *
              rsqrt(b.outputs[2] + epsilon);
  const int64_t count = b.x().shape().elements() / average.shape().elements();
  if (b.cotangents[1].defined()) dx = dx + b.cotangents[1] / count;
  if (b.cotangents[2].defined()) dx = dx + b.cotangents[2] * 2 / count * (b.x() - average);
  return {dx};
}

Tensor along_axis(Op op, const Tensor& x, int axis) {
  return moveaxis(emit(op, {moveaxis(as_float(x), axis, -1)}), -1, axis);
}

}  // namespace

std::vector<OpRules> normalization_rules() {
  return {
      {Op::Softmax, "softmax", infer_softmax, softmax_axes,
       [](const Backward& b) -> TensorList {
         return {b.y() * (b.dy() - sum(b.dy() * b.y(), {-1}, true))};
       },
       decompose_softmax},
      {Op::LogSoftmax, "log_softmax", infer_softmax, softmax_axes,
       [](const Backward& b) -> TensorList {
         return {b.dy() - exp(b.y()) * sum(b.dy(), {-1}, true)};
       },
       decompose_log_softmax},
      {Op::Normalize, "normalize", infer_normalize,
       [](const Signature& s) { return all_axes_but(s, s.get<NormalizeSpec>().axes); },
       normalize_gradient, decompose_normalize},
  };
}

Tensor softmax(const Tensor& x, int axis) { return along_axis(Op::Softmax, x, axis); }

Tensor log_softmax(const Tensor& x, int axis) { return along_axis(Op::LogSoftmax, x, axis); }

Normalized normalize(const Tensor& x, const Axes& axes, double epsilon) {
  const TensorList outputs = emit_many(Op::Normalize, {as_float(x)},
                                       NormalizeSpec{normalize_axes(axes, x.rank()), epsilon});
  return {outputs[0], outputs[1], outputs[2]};
}

}  // namespace lockstep
