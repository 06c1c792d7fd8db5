#include "ops/families.h"

namespace lockstep {
namespace {

Tensor checked_positions(const Tensor& indices, int64_t size, std::string_view function) {
  return checked_indices(indices, size, -size, size - 1, function);
}

// The largest position wins, so every device keeps the same one of several updates.
Tensor replaced(const Tensor& x, const Tensor& indices, const Tensor& updates,
                const LookupSpec& spec) {
  const Shape batch = indices.shape().axes(0, spec.batch_axes);
  const int64_t count = indices.shape().axes(spec.batch_axes, indices.rank()).elements();
  const Tensor winners = emit(
      Op::ScatterMax,
      {broadcast_to(arange(count), batch + Shape{count}), reshape(indices, batch + Shape{count})},
      LookupSpec{spec.batch_axes, spec.batch_axes, spec.size});
  const Tensor rows = reshape(updates, x.shape().with(spec.axis, count));
  const Shape spread = batch + Shape(x.rank() - spec.batch_axes, 1);
  return where(reshape(winners >= 0, spread.with(spec.axis, spec.size)),
               gather(rows, winners, spec.axis, spec.batch_axes), x);
}

Tensor combined(const Tensor& x, const Tensor& indices, const Tensor& updates,
                const LookupSpec& spec, Scatter mode) {
  switch (mode) {
    case Scatter::Replace: return replaced(x, indices, updates, spec);
    case Scatter::Add: return x + emit(Op::ScatterAdd, {updates, indices}, spec);
    case Scatter::Max: return maximum(x, emit(Op::ScatterMax, {updates, indices}, spec));
    case Scatter::Min: break;
  }
  return reverse_order(
      combined(reverse_order(x), indices, reverse_order(updates), spec, Scatter::Max));
}

Tensor scatter_at(const Tensor& x, const Tensor& indices, const Operand& updates, Scatter mode,
                  int axis, int batch_axes) {
  const LookupSpec spec{axis, batch_axes, x.dim(axis)};
  const Shape shape = infer_types(Op::Gather, types_of({x, indices}), spec).front().shape;
  const DType met = common_dtype(x, updates);
  const DType dtype = met == DType::Bool ? DType::Int32 : met;
  const Tensor rows =
      with_context("the updates of a scatter", [&] { return conform(updates, dtype, shape); });
  if (shape.elements() == 0) return cast(x, met);
  return cast(combined(cast(x, dtype), indices, rows, spec, mode), met);
}

/// x and its indices with `axis` last, and their other axes broadcast together.
std::pair<Tensor, Tensor> lined_up(const Tensor& x, const Tensor& indices, int axis,
                                   std::string_view function) {
  require(indices.rank() == x.rank(), "{}: indices of shape {} need the rank of {}", function,
          indices.shape(), x.shape());
  const Shape others = broadcast_shapes(x.shape().with(axis, 1), indices.shape().with(axis, 1));
  const auto line_up = [&](const Tensor& tensor) {
    return moveaxis(broadcast_to(tensor, others.with(axis, tensor.dim(axis))), axis, -1);
  };
  return {line_up(x), line_up(checked_positions(indices, x.dim(axis), function))};
}

/// x with the axes that `indices` names as one, and the positions along that.
std::pair<Tensor, Tensor> flattened(const Tensor& x, const Tensor& indices,
                                    std::string_view function) {
  require(indices.rank() >= 1 && indices.dim(-1) <= x.rank(),
          "{}: indices of shape {} do not fit {}", function, indices.shape(), x.shape());
  const auto depth = static_cast<int>(indices.dim(-1));
  const int64_t size = x.shape().axes(0, depth).elements();
  require(std::in_range<int32_t>(size), "{}: cannot count to {} in 32 bits", function, size);
  Tensor positions = zeros(indices.shape().axes(0, -1), DType::Int32);
  for (int axis = 0; axis < depth; ++axis) {
    const Tensor own = squeeze(slice(indices, -1, axis, axis + 1), -1);
    positions = positions * x.dim(axis) + checked_positions(own, x.dim(axis), function);
  }
  return {reshape(x, Shape{size} + x.shape().axes(depth, x.rank())), positions};
}

Tensor by_segment(Op op, const Tensor& x, const Tensor& ids, int64_t segments,
                  std::string_view function) {
  require(segments >= 0 && ids.rank() <= x.rank() && ids.shape() == x.shape().axes(0, ids.rank()),
          "{}: ids of shape {} do not fit {} in {} segments", function, ids.shape(), x.shape(),
          segments);
  return emit(op, {x, checked_indices(ids, segments, 0, segments - 1, function)},
              LookupSpec{0, 0, segments});
}

}  // namespace

Tensor checked_indices(const Tensor& indices, int64_t size, int64_t lowest, int64_t highest,
                       std::string_view function) {
  require(is_integer(indices.dtype()),
          "{}: indices must be integers, got {}. Cast them, if they are whole numbers", function,
          indices.dtype());
  require(std::in_range<int32_t>(size), "{}: cannot count to {} in 32 bits", function, size);
  check(logical_and(indices >= lowest, indices <= highest), indices,
        text("{}: the index {{}} is outside the range {} to {}", function, lowest, highest));
  const Tensor positions = cast(indices, DType::Int32);
  return lowest < 0 ? where(positions < 0, positions + size, positions) : positions;
}

Tensor take(const Tensor& x, const Tensor& indices, int axis) {
  return gather(x, checked_positions(indices, x.dim(axis), "take"), normalize_axis(axis, x.rank()));
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis) {
  const auto [table, positions] = lined_up(x, indices, axis, "take_along_axis");
  return moveaxis(gather(table, positions, x.rank() - 1, x.rank() - 1), -1, axis);
}

Tensor gather_nd(const Tensor& x, const Tensor& indices) {
  const auto [table, positions] = flattened(x, indices, "gather_nd");
  return gather(table, positions);
}

Tensor scatter(const Tensor& x, const Tensor& indices, const Operand& updates, Scatter mode,
               int axis) {
  return scatter_at(x, checked_positions(indices, x.dim(axis), "scatter"), updates, mode,
                    normalize_axis(axis, x.rank()), 0);
}

Tensor scatter_along_axis(const Tensor& x, const Tensor& indices, const Operand& updates,
                          Scatter mode, int axis) {
  const auto [table, positions] = lined_up(x, indices, axis, "scatter_along_axis");
  const Shape shape = moveaxis(positions, -1, axis).shape();
  const Tensor rows = moveaxis(conform(updates, common_dtype(x, updates), shape), axis, -1);
  return moveaxis(scatter_at(table, positions, rows, mode, x.rank() - 1, x.rank() - 1), -1, axis);
}

Tensor scatter_nd(const Tensor& x, const Tensor& indices, const Operand& updates, Scatter mode) {
  const auto [table, positions] = flattened(x, indices, "scatter_nd");
  return reshape(scatter_at(table, positions, updates, mode, 0, 0), x.shape());
}

Tensor segment_sum(const Tensor& x, const Tensor& ids, int64_t segments) {
  return by_segment(Op::ScatterAdd, cast(x, product_dtype({x})), ids, segments, "segment_sum");
}

Tensor segment_max(const Tensor& x, const Tensor& ids, int64_t segments) {
  const Tensor numbers = x.dtype() == DType::Bool ? cast(x, DType::UInt8) : x;
  return cast(by_segment(Op::ScatterMax, numbers, ids, segments, "segment_max"), x.dtype());
}

}  // namespace lockstep
