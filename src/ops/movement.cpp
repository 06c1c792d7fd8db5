#include "ops/families.h"

namespace lockstep {
namespace {

Types infer_reshape(const Types& inputs, const Attributes& attributes) {
  const Type& x = expect_alike(inputs, 1);
  return {{x.dtype, resolve_reshape(x.shape, std::get<Shape>(attributes))}};
}

Types infer_broadcast(const Types& inputs, const Attributes& attributes) {
  const Type& x = expect_alike(inputs, 1);
  const auto& shape = std::get<Shape>(attributes);
  require((x.shape.empty() || x.shape.rank() == shape.rank()) && shape.elements() > 0 &&
              broadcast_shapes(x.shape, shape) == shape,
          "cannot broadcast {} to {}", x.shape, shape);
  return {{x.dtype, shape}};
}

TensorList broadcast_gradient(const Backward& b) {
  if (b.x().rank() == 0) return {sum(b.dy())};
  Axes grown;
  for (int axis = 0; axis < b.x().rank(); ++axis) {
    if (b.x().dim(axis) != b.y().dim(axis)) grown.push_back(axis);
  }
  return {emit(Op::ReduceSum, {b.dy()}, grown)};
}

Types infer_transpose(const Types& inputs, const Attributes& attributes) {
  const Type& x = expect_alike(inputs, 1);
  const auto& order = std::get<Axes>(attributes);
  require(count_of(order) == x.shape.rank() &&
              normalize_axes(order, x.shape.rank()).size() == order.size(),
          "[{}] is not an order of the axes of {}", join(order), x.shape);
  Shape shape;
  for (const int axis : order) shape.push_back(x.shape[axis]);
  return {{x.dtype, shape}};
}

TensorList transpose_gradient(const Backward& b) {
  const auto& order = b.node.get<Axes>();
  Axes inverse(order.size());
  for (int i = 0; i < count_of(order); ++i) inverse[order[i]] = i;
  return {emit(Op::Transpose, {b.dy()}, inverse)};
}

Types infer_reverse(const Types& inputs, const Attributes& attributes) {
  normalize_axes(std::get<Axes>(attributes), expect_alike(inputs, 1).shape.rank());
  return inputs;
}

void expect_within(int64_t start, int64_t count, int64_t step, int64_t size) {
  require(start >= 0 && count > 0 && step > 0 && start + (count - 1) * step < size,
          "{} positions from {} in steps of {} do not fit an axis of {}", count, start, step, size);
}

Types infer_slice(const Types& inputs, const Attributes& attributes) {
  const Type& x = expect_alike(inputs, 1);
  const auto& spec = std::get<SliceSpec>(attributes);
  expect_within(spec.start, spec.count, spec.step, x.shape.dim(spec.axis));
  return {{x.dtype, x.shape.with(spec.axis, spec.count)}};
}

TensorList slice_gradient(const Backward& b) {
  const auto& spec = b.node.get<SliceSpec>();
  return {emit(Op::Pad, {b.dy()}, PadSpec{spec.axis, spec.start, b.x().dim(spec.axis), spec.step})};
}

Types infer_pad(const Types& inputs, const Attributes& attributes) {
  const Type& x = expect_alike(inputs, 1);
  const auto& spec = std::get<PadSpec>(attributes);
  expect_within(spec.start, x.shape.dim(spec.axis), spec.step, spec.size);
  return {{x.dtype, x.shape.with(spec.axis, spec.size)}};
}

TensorList pad_gradient(const Backward& b) {
  const auto& spec = b.node.get<PadSpec>();
  return {
      emit(Op::Slice, {b.dy()}, SliceSpec{spec.axis, spec.start, b.x().dim(spec.axis), spec.step})};
}

Types infer_concat(const Types& inputs, const Attributes& attributes) {
  const int axis = std::get<Axes>(attributes).front();
  int64_t size = 0;
  for (const Type& part : inputs) {
    require(part.dtype == inputs[0].dtype &&
                compatible(part.shape, inputs[0].shape.with(axis, kUnknown)),
            "{} and {} differ outside axis {}", inputs[0], part, axis);
    size += part.shape[axis];
  }
  return {{inputs[0].dtype, inputs[0].shape.with(axis, size)}};
}

TensorList concat_gradient(const Backward& b) {
  const int axis = b.node.get<Axes>().front();
  TensorList parts;
  int64_t start = 0;
  for (const Tensor& input : b.inputs) {
    parts.push_back(slice(b.dy(), axis, start, start + input.dim(axis)));
    start += input.dim(axis);
  }
  return parts;
}

}  // namespace

std::vector<OpRules> movement_rules() {
  return {
      {Op::Reshape, "reshape", infer_reshape,
       [](const Backward& b) -> TensorList { return {reshape(b.dy(), b.x().shape())}; }},
      {Op::Broadcast, "broadcast", infer_broadcast, broadcast_gradient},
      {Op::Transpose, "transpose", infer_transpose, transpose_gradient},
      {Op::Reverse, "reverse", infer_reverse,
       [](const Backward& b) { return copy_node(b.node, {b.dy()}); }},
      {Op::Slice, "slice", infer_slice, slice_gradient},
      {Op::Pad, "pad", infer_pad, pad_gradient},
      {Op::Concat, "concat", infer_concat, concat_gradient},
  };
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  const Shape resolved = resolve_reshape(x.shape(), shape);
  return resolved == x.shape() ? x.with_mask({}) : emit(Op::Reshape, {x}, resolved);
}

Tensor expand_dims(const Tensor& x, int axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + normalize_axis(axis, x.rank() + 1), 1);
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x, int axis) {
  require(x.dim(axis) == 1, "cannot squeeze axis {} of {}", axis, x.shape());
  Shape shape = x.shape();
  shape.erase(shape.begin() + normalize_axis(axis, x.rank()));
  return reshape(x, shape);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  require(x.rank() <= shape.rank(), "cannot broadcast {} to {}", x.shape(), shape);
  if (x.shape() == shape) return x;
  const Tensor aligned =
      x.rank() == 0 ? x : reshape(x, Shape(shape.rank() - x.rank(), 1) + x.shape());
  return emit(Op::Broadcast, {aligned}, shape);
}

Tensor transpose(const Tensor& x, const Axes& axes) {
  Axes order = axes;
  for (int axis = x.rank() - 1; axes.empty() && axis >= 0; --axis) order.push_back(axis);
  for (int& axis : order) axis = normalize_axis(axis, x.rank());
  return emit(Op::Transpose, {x}, order);
}

Tensor moveaxis(const Tensor& x, int from, int to) {
  from = normalize_axis(from, x.rank());
  to = normalize_axis(to, x.rank());
  if (from == to) return x;
  Axes order = normalize_axes({}, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

Tensor flip(const Tensor& x, int axis) {
  return emit(Op::Reverse, {x}, Axes{normalize_axis(axis, x.rank())});
}

Tensor slice(const Tensor& x, int axis, int64_t start, int64_t stop, int64_t step) {
  require(step > 0, "slice: the step must be positive, got {}", step);
  const int64_t size = x.dim(axis);
  const auto place = [&](int64_t index) {
    return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
  };
  require(place(stop) > place(start), "slice: [{}:{}] of axis {} of {} is empty", start, stop, axis,
          x.shape());
  step = std::min(step, size);
  return emit(Op::Slice, {x},
              SliceSpec{normalize_axis(axis, x.rank()), place(start),
                        ceil_div(place(stop) - place(start), step), step});
}

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after) {
  return emit(Op::Pad, {x},
              PadSpec{normalize_axis(axis, x.rank()), before, before + x.dim(axis) + after, 1});
}

Tensor concatenate(const TensorList& tensors, int axis) {
  require(!tensors.empty(), "concatenate needs at least one tensor");
  DType dtype = DType::Bool;
  for (const Tensor& tensor : tensors) dtype = promote(dtype, tensor.dtype());
  TensorList parts;
  for (const Tensor& tensor : tensors) parts.push_back(cast(tensor, dtype));
  return emit(Op::Concat, parts, Axes{normalize_axis(axis, parts[0].rank())});
}

Tensor stack(const TensorList& tensors, int axis) {
  TensorList parts;
  for (const Tensor& tensor : tensors) parts.push_back(expand_dims(tensor, axis));
  return concatenate(parts, axis);
}

TensorList split(const Tensor& x, int parts, int axis) {
  require(parts > 0 && x.dim(axis) % parts == 0, "cannot split axis {} of {} into {} equal parts",
          axis, x.shape(), parts);
  const int64_t size = x.dim(axis) / parts;
  TensorList pieces;
  for (int i = 0; i < parts; ++i) pieces.push_back(slice(x, axis, i * size, (i + 1) * size));
  return pieces;
}

}  // namespace lockstep
