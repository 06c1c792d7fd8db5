#include "graph/passes/placement.h"

namespace lockstep {
namespace {

Tensor emit_broadcast(const Tensor& x, const Shape& shape) {
  return emit(Op::Broadcast, {x}, shape);
}

Tensor emit_iota(int64_t count) { return emit(Op::Iota, {}, Type{DType::Int32, {count}}); }

Tensor with_integer(Op op, const Tensor& x, int64_t number) {
  return emit(op, {x, emit_filled(x.shape(), static_cast<double>(number), DType::Int32)});
}

Tensor zero_unless(const Tensor& condition, const Tensor& x) {
  return emit(Op::Select,
              {emit_broadcast(condition, x.shape()), x, emit_filled(x.shape(), 0, x.dtype())});
}

Tensor swap_first_axes(const Tensor& x) { return emit(Op::Transpose, {x}, Axes{1, 0, 2}); }

}  // namespace

Tensor sum_over_replicas(const Tensor& x) {
  DType wide = accumulator_of(x.dtype());
  if (is_unsigned(wide)) wide = wide == DType::UInt32 ? DType::Int32 : DType::Int64;
  return emit(Op::Convert, {emit(Op::AllReduce, {emit(Op::Convert, {x}, wide)})}, x.dtype());
}

PlacedValues::PlacedValues(const Graph& graph, const BatchSplit& split)
    : graph_(graph), split_(split), placements_(graph.value_count()), forms_(graph.value_count()) {}

void PlacedValues::define(ValueId value, const Placement& placement, const Tensor& local) {
  placements_[value] = placement;
  forms_[value][placement] = local;
}

std::optional<BatchAxis> PlacedValues::find_batch(const Shape& shape,
                                                  const Placement& placement) const {
  const Shape strides = strides_of(shape);
  for (int axis = 0; placement.is_split() && axis < shape.rank(); ++axis) {
    if (placement.stride % strides[axis] == 0 &&
        shape[axis] * strides[axis] % (placement.stride * split_.rows) == 0) {
      return BatchAxis{axis, placement.stride / strides[axis]};
    }
  }
  return std::nullopt;
}

Shape PlacedValues::local_shape(const Shape& shape, const Placement& placement) const {
  const std::optional<BatchAxis> batch = find_batch(shape, placement);
  return batch ? shape.with(batch->axis, shape[batch->axis] / split_.rows * split_.per_replica())
               : shape;
}

Tensor PlacedValues::own_rows() const {
  const int64_t count = split_.per_replica();
  return emit(Op::Add,
              {emit_broadcast(with_integer(Op::Mul, emit(Op::ReplicaId, {}), count), {count}),
               emit_iota(count)});
}

// A small one is an all-reduce in which each replica fills its own slot, so that it shares a
// bucket.
Tensor PlacedValues::collect(const Tensor& local) const {
  constexpr int64_t kMostInBucket = 4096;
  const Shape slots{split_.replicas, local.shape().elements()};
  if (slots.elements() > kMostInBucket) {
    return emit_reshape(emit(Op::AllGather, {emit_reshape(local, {1, -1})}, slots),
                        Shape{slots[0]} + local.shape());
  }
  const Tensor is_own =
      emit(Op::Equal, {emit_iota(slots[0]), emit_broadcast(emit(Op::ReplicaId, {}), {slots[0]})});
  const Tensor spread = zero_unless(emit_reshape(is_own, {-1, 1}),
                                    emit_broadcast(emit_reshape(local, {1, -1}), slots));
  return emit_reshape(sum_over_replicas(spread), Shape{slots[0]} + local.shape());
}

Tensor PlacedValues::get(ValueId value, const Placement& wanted) {
  if (const auto known = forms_[value].find(wanted); known != forms_[value].end())
    return known->second;
  Tensor form;
  if (wanted.is_split()) {
    form = take_rows(value, wanted);
  } else if (wanted.is_partial()) {
    form = zero_unless(with_integer(Op::Equal, emit(Op::ReplicaId, {}), 0), get(value, {}));
  } else {
    form = replicate(value);
  }
  return forms_[value][wanted] = form;
}

Tensor PlacedValues::get_masked(ValueId value, const Placement& split) {
  Tensor local = get(value, split);
  if (!split_.is_padded()) return local;
  const Tensor is_real = emit_reshape(with_integer(Op::Less, own_rows(), split_.rows), {1, -1, 1});
  return emit_reshape(
      zero_unless(is_real, emit_reshape(local, {-1, split_.per_replica(), split.stride})),
      local.shape());
}

Tensor PlacedValues::replicate(ValueId value) {
  const Placement& own = placement(value);
  const Tensor local = forms_[value][own];
  if (own.is_partial()) return sum_over_replicas(local);
  const Tensor parts =
      swap_first_axes(collect(emit_reshape(local, {-1, split_.per_replica() * own.stride})));
  const Tensor padded = emit_reshape(parts, {parts.dim(0), -1, own.stride});
  return emit_reshape(emit(Op::Slice, {padded}, SliceSpec{1, 0, split_.rows, 1}),
                      graph_.shape(value));
}

// A value that every replica could compute whole, such as a dropout mask or a first state, is
// computed for the replica's rows alone where its op allows.
Tensor PlacedValues::take_rows(ValueId value, const Placement& split) {
  const Node& node = graph_.producer(value);
  const Shape& shape = graph_.shape(value);
  const Shape local = local_shape(shape, split);
  const std::optional<BatchAxis> batch = find_batch(shape, split);
  if (placement(value) == Placement() && batch) {
    if (rules_of(node.op).elementwise) {
      TensorList inputs;
      for (const ValueId input : node.inputs) inputs.push_back(get(input, split));
      return emit(node.op, inputs, node.attributes);
    }
    if (node.op == Op::Reshape && find_batch(graph_.shape(node.inputs[0]), split))
      return emit_reshape(get(node.inputs[0], split), local);
    if (node.op == Op::Broadcast) {
      const Shape& small = graph_.shape(node.inputs[0]);
      return emit_broadcast(
          get(node.inputs[0],
              small.empty() || small[batch->axis] == 1 ? Placement() : batch->in(small)),
          local);
    }
  }
  const Tensor rows = with_integer(Op::Min, own_rows(), split_.rows - 1);
  if (node.op == Op::Iota && shape[0] == split_.rows * split.stride) {
    const Shape grid{split_.per_replica(), split.stride};
    return emit_reshape(
        emit(Op::Add, {emit_broadcast(
                           emit_reshape(with_integer(Op::Mul, rows, split.stride), {-1, 1}), grid),
                       emit_broadcast(emit_reshape(emit_iota(split.stride), {1, -1}), grid)}),
        local);
  }
  const Tensor by_row =
      swap_first_axes(emit_reshape(get(value, {}), {-1, split_.rows, split.stride}));
  return emit_reshape(
      swap_first_axes(emit(Op::Gather, {by_row, rows}, LookupSpec{0, 0, split_.rows})), local);
}

}  // namespace lockstep
