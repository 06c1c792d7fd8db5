#include "ops/families.h"

// The rules of the ops that move elements. shapes.cpp has the functions that are made of them.
namespace lockstep {
namespace {

Types infer_reshape(const Types& inputs, const Attributes& attributes) {
  const Type& x = expect_alike(inputs, 1);
  return {{x.dtype, resolve_reshape(x.shape, std::get<Shape>(attributes))}};
}

// Equal parts of two axes hold the same elements if as many elements come before each axis.
AxisRule reshape_axes(const Signature& s) {
  const Shape& from = s.inputs[0].shape;
  const Shape& to = s.outputs[0].shape;
  AxisRule rule;
  for (int a = 0; a < from.rank(); ++a) {
    for (int b = 0; b < to.rank(); ++b) {
      if (from[a] > 1 && to[b] > 1 && from.axes(0, a).elements() == to.axes(0, b).elements())
        rule.push_back({{a}, {b}});
    }
  }
  return rule;
}

Types infer_broadcast(const Types& inputs, const Attributes& attributes) {
  const Type& x = expect_alike(inputs, 1);
  const auto& shape = std::get<Shape>(attributes);
  require((x.shape.empty() || x.shape.rank() == shape.rank()) && shape.elements() >= 0 &&
              broadcast_shapes(x.shape, shape) == shape,
          "cannot broadcast {} to {}", x.shape, shape);
  return {{x.dtype, shape}};
}

AxisRule broadcast_axes(const Signature& s) {
  const Shape& small = s.inputs[0].shape;
  AxisRule rule = all_axes(s);
  for (int axis = 0; axis < count_of(rule); ++axis) {
    if (small.empty() || small[axis] != s.outputs[0].shape[axis]) rule[axis].inputs = {kNoAxis};
  }
  return rule;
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

AxisRule transpose_axes(const Signature& s) {
  AxisRule rule;
  for (const int axis : s.get<Axes>()) rule.push_back({{axis}, {count_of(rule)}});
  return rule;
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
  require(start >= 0 && count >= 0 && step > 0 && start <= size &&
              (count == 0 || start + (count - 1) * step < size),
          "{} positions from {} in steps of {} do not fit an axis of {}", count, start, step, size);
}

/// For an op that cuts or joins along `axis`. `lengths` lists the positions among its attributes,
/// and `step` is its stride.
template <class Spec>
AxisRule axes_of_pieces(const Signature& s, int axis, int64_t step,
                        const std::vector<int64_t Spec::*>& lengths) {
  AxisRule rule = all_axes(s);
  rule[axis].in_blocks = [=, inputs = s.inputs, attributes = s.attributes](
                             int64_t block, int64_t kept) -> std::optional<Attributes> {
    bool fits = step == 1;
    for (const Type& input : inputs) fits = fits && input.shape[axis] % block == 0;
    Attributes local = attributes;
    for (const auto length : lengths) {
      int64_t& positions = std::get<Spec>(local).*length;
      fits = fits && positions % block == 0;
      positions = positions / block * kept;
    }
    return fits ? std::optional(local) : std::nullopt;
  };
  return rule;
}

AxisRule slice_axes(const Signature& s) {
  const auto& spec = s.get<SliceSpec>();
  return axes_of_pieces<SliceSpec>(s, spec.axis, spec.step, {&SliceSpec::start, &SliceSpec::count});
}

AxisRule pad_axes(const Signature& s) {
  const auto& spec = s.get<PadSpec>();
  return axes_of_pieces<PadSpec>(s, spec.axis, spec.step, {&PadSpec::start, &PadSpec::size});
}

AxisRule concat_axes(const Signature& s) {
  return axes_of_pieces<Axes>(s, s.get<Axes>().front(), 1, {});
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

Tensor concat_without_empties(const TensorList& inputs, const Type& /*output*/,
                              const Attributes& attributes) {
  TensorList parts = inputs;
  std::erase_if(parts, [](const Tensor& part) { return part.shape().elements() == 0; });
  return emit(Op::Concat, parts, attributes);
}

}  // namespace

std::vector<OpRules> movement_rules() {
  return {
      {Op::Reshape, "reshape", infer_reshape, reshape_axes,
       [](const Backward& b) -> TensorList { return {reshape(b.dy(), b.x().shape())}; }},
      {Op::Broadcast, "broadcast", infer_broadcast, broadcast_axes, broadcast_gradient},
      {Op::Transpose, "transpose", infer_transpose, transpose_axes, transpose_gradient},
      {Op::Reverse, "reverse", infer_reverse,
       [](const Signature& s) { return all_axes_but(s, s.get<Axes>()); },
       [](const Backward& b) { return copy_node(b.node, {b.dy()}); }},
      {Op::Slice, "slice", infer_slice, slice_axes, slice_gradient},
      {Op::Pad, "pad", infer_pad, pad_axes, pad_gradient},
      {Op::Concat, "concat", infer_concat, concat_axes, concat_gradient, nullptr,
       concat_without_empties},
  };
}

}  // namespace lockstep
