#include "ops/families.h"

// Blocks whose start is known only when the program runs.
namespace lockstep {
namespace {

Type block_type(const Types& inputs, int first_start, const BlockSpec& spec) {
  expect_operands(inputs, first_start + count_of(spec.axes));
  Type block = inputs[0];
  for (int i = 0; i < count_of(spec.axes); ++i) {
    expect_type(inputs[first_start + i], {DType::Int32, {}});
    require(spec.sizes[i] >= 0 && spec.sizes[i] <= block.shape.dim(spec.axes[i]),
            "{} positions do not fit axis {} of {}", spec.sizes[i], spec.axes[i], inputs[0].shape);
    block.shape[spec.axes[i]] = spec.sizes[i];
  }
  return block;
}

Types infer_dynamic_slice(const Types& inputs, const Attributes& attributes) {
  return {block_type(inputs, 1, std::get<BlockSpec>(attributes))};
}

Types infer_dynamic_update(const Types& inputs, const Attributes& attributes) {
  expect_type(inputs.at(1), block_type(inputs, 2, std::get<BlockSpec>(attributes)));
  return {inputs[0]};
}

AxisRule block_axes(const Signature& s) {
  const Axes& moving = s.get<BlockSpec>().axes;
  AxisRule rule = all_axes_but(s, moving);
  for (SharedAxis& shared : rule) std::fill_n(shared.inputs.rbegin(), moving.size(), kNoAxis);
  return rule;
}

TensorList dynamic_slice_gradient(const Backward& b) {
  return {emit(Op::DynamicUpdate, joined({{zeros_like(b.x()), b.dy()}, sublist(b.inputs, 1)}),
               b.node.attributes)};
}

TensorList dynamic_update_gradient(const Backward& b) {
  const TensorList starts = sublist(b.inputs, 2);
  return {copy_node(b.node, joined({{b.dy(), zeros_like(b.inputs[1])}, starts})).front(),
          emit(Op::DynamicSlice, joined({{b.dy()}, starts}), b.node.attributes)};
}

/// Axes that the block covers whole are left out, so that it can be cut along them.
Tensor emit_block(Op op, TensorList operands, const std::vector<Operand>& starts,
                  const Shape& shape, std::string_view function) {
  const Shape whole = operands[0].shape();
  require(count_of(starts) == whole.rank() && shape.rank() == whole.rank(),
          "{}: {} starts and a block of {} do not fit {}", function, starts.size(), shape, whole);
  BlockSpec spec;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const int64_t last = whole[axis] - shape[axis];
    require(shape[axis] >= 0 && last >= 0, "{}: a block of {} does not fit {}", function, shape,
            whole);
    const std::string name = text("{}, axis {}", function, axis);
    Tensor start = starts[axis].tensor();
    if (const std::optional<double> number = starts[axis].number()) {
      const double place = *number < 0 ? *number + static_cast<double>(whole[axis]) : *number;
      require(starts[axis].integer() && place >= 0 && place <= static_cast<double>(last),
              "{}: the start must be an integer from 0 to {}, got {}", name, last, *number);
      start = full({}, place, DType::Int32);
    } else {
      require(is_integer(start.dtype()) && start.shape().elements() == 1,
              "{}: a start must be one integer, got {}", name, Trace::type_of(start));
      start = reshape(cast(start, accumulator_of(start.dtype())), {});
      start =
          checked_indices(where(start < 0, start + whole[axis], start), whole[axis], 0, last, name);
    }
    if (last == 0) continue;
    spec.axes.push_back(axis);
    spec.sizes.push_back(shape[axis]);
    operands.push_back(start);
  }
  return spec.axes.empty() ? operands.back() : emit(op, operands, spec);
}

}  // namespace

std::vector<OpRules> block_rules() {
  return {
      {Op::DynamicSlice, "dynamic_slice", infer_dynamic_slice, block_axes, dynamic_slice_gradient},
      {Op::DynamicUpdate, "dynamic_update", infer_dynamic_update, block_axes,
       dynamic_update_gradient, nullptr,
       [](const TensorList& in, const Type&, const Attributes&) { return in[0]; }}};
}

Tensor dynamic_slice(const Tensor& x, const std::vector<Operand>& starts, const Shape& shape) {
  return emit_block(Op::DynamicSlice, {x}, starts, shape, "dynamic_slice");
}

Tensor dynamic_update_slice(const Tensor& x, const std::vector<Operand>& starts,
                            const Tensor& update) {
  const DType dtype = promote(x.dtype(), update.dtype());
  return emit_block(Op::DynamicUpdate, {cast(x, dtype), cast(update, dtype)}, starts,
                    update.shape(), "dynamic_update_slice");
}

}  // namespace lockstep
