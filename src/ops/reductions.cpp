#include "ops/families.h"

namespace lockstep {
namespace {

Types infer_reduction(const Types& inputs, const Attributes& attributes) {
  Type type = expect_alike(inputs, 1);
  require(type.dtype != DType::Bool, "expected numbers, got {}", type);
  for (const int axis : std::get<Axes>(attributes)) type.shape = type.shape.with(axis, 1);
  return {type};
}

TensorList reduce_max_gradient(const Backward& b) {
  const Tensor winners = cast(equal(b.x(), b.y()), b.x().dtype());
  return {winners * (b.dy() / emit(Op::ReduceSum, {winners}, b.node.attributes))};
}

Tensor reduce(Op op, const Tensor& x, const Axes& axes, bool keepdims) {
  const Axes sorted = normalize_axes(axes, x.rank());
  Tensor reduced = emit(op, {cast(x, promote(x.dtype(), DType::Int32))}, sorted);
  if (keepdims) return reduced;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!contains(sorted, axis)) shape.push_back(x.dim(axis));
  }
  return reshape(reduced, shape);
}

}  // namespace

std::vector<OpRules> reduction_rules() {
  return {
      {Op::ReduceSum, "reduce_sum", infer_reduction,
       [](const Backward& b) -> TensorList { return {broadcast_to(b.dy(), b.x().shape())}; }},
      {Op::ReduceMax, "reduce_max", infer_reduction, reduce_max_gradient},
  };
}

Tensor sum(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce(Op::ReduceSum, x, axes, keepdims);
}

Tensor mean(const Tensor& x, const Axes& axes, bool keepdims) {
  const Tensor total = sum(as_float(x), axes, keepdims);
  return total / (x.shape().elements() / total.shape().elements());
}

Tensor max(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce(Op::ReduceMax, x, axes, keepdims);
}

Tensor min(const Tensor& x, const Axes& axes, bool keepdims) { return -max(-x, axes, keepdims); }

Tensor any(const Tensor& x, const Axes& axes, bool keepdims) {
  return max(cast(cast(x, DType::Bool), DType::Float32), axes, keepdims) > 0;
}

Tensor all(const Tensor& x, const Axes& axes, bool keepdims) {
  return logical_not(any(logical_not(x), axes, keepdims));
}

Tensor argmax(const Tensor& x, int axis) {
  const int64_t size = x.dim(axis);
  // Floats where they are exact, since back ends fuse reductions of floats.
  const DType dtype = size <= int64_t{1} << 24 ? DType::Float32 : DType::Int32;
  const Tensor from_end = reshape(size - arange(size, dtype), Shape(x.rank(), 1).with(axis, size));
  const Tensor values = stop_gradient(x);
  const Tensor first = max(where(values < max(values, {axis}, true), 0, from_end), {axis});
  return cast(size - first, DType::Int32);
}

}  // namespace lockstep
