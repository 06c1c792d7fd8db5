#include <cmath>

#include "ops/families.h"

namespace lockstep {
namespace {

Types infer_reduction(const Types& inputs, const Attributes& attributes) {
  Type type = expect_alike(inputs, 1);
  require(type.dtype != DType::Bool, "expected numbers, got {}", type);
  for (const int axis : std::get<Axes>(attributes)) type.shape = type.shape.with(axis, 1);
  return {type};
}

Types infer_reduce_max(const Types& inputs, const Attributes& attributes) {
  for (const int axis : std::get<Axes>(attributes)) {
    require(expect_alike(inputs, 1).shape.dim(axis) > 0, "axis {} of {} is empty", axis,
            inputs[0].shape);
  }
  return infer_reduction(inputs, attributes);
}

template <Op kOp>
AxisRule reduction_axes(const Signature& s) {
  AxisRule rule = all_axes(s);
  for (const int axis : s.get<Axes>()) rule[axis] = {{axis}, {kNoAxis}, kOp};
  return rule;
}

TensorList reduce_max_gradient(const Backward& b) {
  const Tensor winners = cast(equal(b.x(), b.y()), b.x().dtype());
  return {winners * (b.dy() / emit(Op::ReduceSum, {winners}, b.node.attributes))};
}

Types infer_cumsum(const Types& inputs, const Attributes& attributes) {
  infer_reduction(inputs, attributes);
  return inputs;
}

TensorList cumsum_gradient(const Backward& b) {
  const int axis = b.node.get<Axes>().front();
  return {flip(cumsum(flip(b.dy(), axis), axis), axis)};
}

/// `reduced` has the axes of x, with size 1.
Tensor shaped_as_asked(const Tensor& reduced, const Axes& axes, bool keepdims) {
  const Axes sorted = normalize_axes(axes, reduced.rank());
  Shape shape;
  for (int axis = 0; axis < reduced.rank(); ++axis) {
    if (keepdims || !contains(sorted, axis)) shape.push_back(reduced.dim(axis));
  }
  return reshape(reduced, shape);
}

Tensor reduce(Op op, const Tensor& x, const Axes& axes, bool keepdims) {
  return shaped_as_asked(emit(op, {x}, normalize_axes(axes, x.rank())), axes, keepdims);
}

Tensor ready_to_add(const Tensor& x) { return cast(x, product_dtype({x})); }

Tensor ready_to_compare(const Tensor& x) {
  return x.dtype() == DType::Bool ? cast(x, DType::Int32) : x;
}

// Products are trees of multiplications, so their gradients are right at zeros and to any order.
Tensor multiply_along(Tensor x, int axis) {
  if (x.dim(axis) == 0) return ones(x.shape().with(axis, 1), x.dtype());
  while (x.dim(axis) > 1) {
    const int64_t size = x.dim(axis);
    const int64_t half = size / 2;
    x = concatenate(
        {slice(x, axis, 0, half) * slice(x, axis, half, 2 * half), slice(x, axis, 2 * half, size)},
        axis);
  }
  return x;
}

}  // namespace

std::vector<OpRules> reduction_rules() {
  return {
      {Op::ReduceSum, "reduce_sum", infer_reduction, reduction_axes<Op::ReduceSum>,
       [](const Backward& b) -> TensorList { return {broadcast_to(b.dy(), b.x().shape())}; }},
      {Op::ReduceMax, "reduce_max", infer_reduce_max, reduction_axes<Op::ReduceMax>,
       reduce_max_gradient},
      {Op::CumSum, "cumsum", infer_cumsum,
       [](const Signature& s) { return all_axes_but(s, s.get<Axes>()); }, cumsum_gradient},
  };
}

Tensor sum(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce(Op::ReduceSum, ready_to_add(x), axes, keepdims);
}

Tensor cumsum(const Tensor& x, int axis) {
  return emit(Op::CumSum, {ready_to_add(x)}, Axes{normalize_axis(axis, x.rank())});
}

Tensor prod(const Tensor& x, const Axes& axes, bool keepdims) {
  Tensor product = cast(x, accumulator_of(x.dtype()));
  for (const int axis : normalize_axes(axes, x.rank())) product = multiply_along(product, axis);
  return shaped_as_asked(cast(product, product_dtype({x})), axes, keepdims);
}

Tensor cumprod(const Tensor& x, int axis) {
  const int64_t size = x.dim(axis);
  Tensor products = cast(x, accumulator_of(x.dtype()));
  for (int64_t reach = 1; reach < size; reach *= 2) {
    const Tensor later =
        slice(products, axis, reach, size) * slice(products, axis, 0, size - reach);
    products = concatenate({slice(products, axis, 0, reach), later}, axis);
  }
  return cast(products, product_dtype({x}));
}

Tensor mean(const Tensor& x, const Axes& axes, bool keepdims) {
  int64_t count = 1;
  for (const int axis : normalize_axes(axes, x.rank())) count *= x.dim(axis);
  return rounded_once(x, [&](const Tensor& wide) { return sum(wide, axes, keepdims) / count; });
}

Tensor variance(const Tensor& x, const Axes& axes, bool keepdims) {
  return rounded_once(x, [&](const Tensor& wide) {
    return mean(square(wide - mean(wide, axes, true)), axes, keepdims);
  });
}

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keepdims) {
  return rounded_once(x, [&](const Tensor& wide) {
    if (wide.shape().elements() == 0) return log(sum(wide, axes, keepdims));
    const Tensor largest = max(stop_gradient(wide), axes, true);
    const Tensor shift = where(is_finite(largest), largest, 0);
    return shaped_as_asked(shift + log(sum(exp(wide - shift), axes, true)), axes, keepdims);
  });
}

Tensor max(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce(Op::ReduceMax, ready_to_compare(x), axes, keepdims);
}

Tensor min(const Tensor& x, const Axes& axes, bool keepdims) {
  return reverse_order(max(reverse_order(ready_to_compare(x)), axes, keepdims));
}

Tensor any(const Tensor& x, const Axes& axes, bool keepdims) {
  const Tensor marks = cast(cast(x, DType::Bool), DType::Float32);
  return (x.shape().elements() > 0 ? max(marks, axes, keepdims) : sum(marks, axes, keepdims)) > 0;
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

Tensor argmin(const Tensor& x, int axis) { return argmax(reverse_order(x), axis); }

}  // namespace lockstep
