#include "ops/families.h"

// The rules of gathers and scatters. indexing.cpp has the functions that are made of them.
namespace lockstep {
namespace {

Types infer_gather(const Types& inputs, const Attributes& attributes) {
  expect_operands(inputs, 2);
  const auto [axis, batch_axes, size] = std::get<LookupSpec>(attributes);
  const Shape& table = inputs[0].shape;
  const Shape& indices = inputs[1].shape;
  require(inputs[1].dtype == DType::Int32 && batch_axes <= axis && table.dim(axis) == size &&
              table.axes(0, batch_axes) == indices.axes(0, batch_axes),
          "indices of {} do not fit axis {} of {}", inputs[1], axis, inputs[0]);
  require(size > 0 || indices.elements() == 0, "axis {} of {} is empty", axis, table);
  return {{inputs[0].dtype, table.axes(0, axis) + indices.axes(batch_axes, indices.rank()) +
                                table.axes(axis + 1, table.rank())}};
}

Types infer_scatter(const Types& inputs, const Attributes& attributes) {
  expect_operands(inputs, 2);
  const auto [axis, batch_axes, size] = std::get<LookupSpec>(attributes);
  const auto& [dtype, rows] = inputs[0];
  require(dtype != DType::Bool, "expected numbers, got {}", inputs[0]);
  const int after_indices = axis + inputs[1].shape.rank() - batch_axes;
  const Type table{dtype, rows.axes(0, axis) + Shape{size} + rows.axes(after_indices, rows.rank())};
  expect_type(inputs[0], infer_gather({table, inputs[1]}, attributes).front());
  return {table};
}

AxisRule gather_axes_of(const LookupSpec& spec, int rows_rank, int indices_rank) {
  const int own = indices_rank - spec.batch_axes;
  AxisRule rule;
  for (int axis = 0; axis < rows_rank; ++axis) {
    if (axis < spec.axis) {
      rule.push_back({{axis, axis < spec.batch_axes ? axis : kNoAxis}, {axis}});
    } else if (axis < spec.axis + own) {
      rule.push_back({{kNoAxis, axis - spec.axis + spec.batch_axes}, {axis}});
    } else {
      rule.push_back({{axis - own + 1, kNoAxis}, {axis}});
    }
  }
  return rule;
}

AxisRule gather_axes(const Signature& s) {
  return gather_axes_of(s.get<LookupSpec>(), s.outputs[0].shape.rank(), s.inputs[1].shape.rank());
}

template <Op kCombine>
AxisRule scatter_axes(const Signature& s) {
  AxisRule rule =
      gather_axes_of(s.get<LookupSpec>(), s.inputs[0].shape.rank(), s.inputs[1].shape.rank());
  for (SharedAxis& shared : rule) {
    std::swap(shared.inputs[0], shared.outputs[0]);
    shared.combine = kCombine;
  }
  return rule;
}

Tensor with_same_indices(Op op, const Tensor& x, const Backward& b) {
  return emit(op, {x, b.inputs[1]}, b.node.attributes);
}

TensorList scatter_max_gradient(const Backward& b) {
  const auto at_rows = [&](const Tensor& table) { return with_same_indices(Op::Gather, table, b); };
  const Tensor winners = cast(equal(b.x(), at_rows(b.y())), b.x().dtype());
  return {winners * at_rows(b.dy()) / at_rows(with_same_indices(Op::ScatterAdd, winners, b))};
}

}  // namespace

std::vector<OpRules> gather_rules() {
  return {
      {Op::Gather, "gather", infer_gather, gather_axes,
       [](const Backward& b) { return TensorList{with_same_indices(Op::ScatterAdd, b.dy(), b)}; }},
      {Op::ScatterAdd, "scatter_add", infer_scatter, scatter_axes<Op::ReduceSum>,
       [](const Backward& b) { return TensorList{with_same_indices(Op::Gather, b.dy(), b)}; }},
      {Op::ScatterMax, "scatter_max", infer_scatter, scatter_axes<Op::ReduceMax>,
       scatter_max_gradient, nullptr,
       [](const TensorList&, const Type& table, const Attributes&) {
         return broadcast_to(constant(lowest_of(table.dtype)), table.shape);
       }},
  };
}

Tensor gather(const Tensor& table, const Tensor& indices, int axis, int batch_axes) {
  return emit(Op::Gather, {table, indices}, LookupSpec{axis, batch_axes, table.dim(axis)});
}

}  // namespace lockstep
