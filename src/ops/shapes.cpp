#include "ops/families.h"

namespace lockstep {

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
  step = std::clamp<int64_t>(size, 1, step);
  return emit(Op::Slice, {x},
              SliceSpec{normalize_axis(axis, x.rank()), place(start),
                        ceil_div(std::max<int64_t>(place(stop) - place(start), 0), step), step});
}

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after) {
  return emit(Op::Pad, {x},
              PadSpec{normalize_axis(axis, x.rank()), before, before + x.dim(axis) + after, 1});
}

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, const std::string& mode) {
  const int64_t size = x.dim(axis);
  require(before >= 0 && after >= 0 && size > 0, "pad: cannot add {} and {} to axis {} of {}",
          before, after, axis, x.shape());
  return gather(x, fold_positions(arange(before + size + after) - before, size, mode),
                normalize_axis(axis, x.rank()));
}

Tensor fold_positions(const Tensor& positions, int64_t size, const std::string& mode) {
  if (mode == "edge") return clip(positions, 0, size - 1);
  if (mode == "wrap") return mod(positions, size);
  require(mode == "reflect" || mode == "symmetric",
          "the mode must be reflect, symmetric, edge or wrap, got \"{}\"", mode);
  const int64_t period = mode == "reflect" ? std::max<int64_t>(2 * size - 2, 1) : 2 * size;
  const Tensor phase = mod(positions, period);
  return where(phase < size, phase, (mode == "reflect" ? period : period - 1) - phase);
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
