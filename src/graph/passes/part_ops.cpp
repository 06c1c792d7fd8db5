#include "graph/passes/part_ops.h"

#include <numeric>

#include "graph/parts.h"
#include "graph/passes/placement.h"

namespace lockstep {
namespace {

Shape joined_parts(const Shape& part, int replicas) { return part.with(0, part[0] * replicas); }

/// The parts of all replicas, one after another along the first axis.
Tensor padded_to_parts(const Tensor& whole, int replicas) {
  const Shape all = joined_parts(part_shape(whole.shape(), replicas), replicas);
  if (all.elements() == whole.shape().elements()) return emit_reshape(whole, all);
  return emit(Op::Pad, {emit_reshape(whole, {-1})}, PadSpec{0, 0, all[0], 1});
}

Tensor reduce_all_axes(Op op, const Tensor& x) {
  Axes axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return emit_reshape(emit(op, {x}, axes), {});
}

/// Padding goes through the same ops as the elements, and may hold anything by then.
Tensor with_padding_filled(const Tensor& part, int64_t elements, const Tensor& filler) {
  const int64_t size = part.shape().elements();
  const auto number = [](int64_t value) {
    return emit_filled({}, static_cast<double>(value), DType::Int32);
  };
  // So many of this replica's elements are real, or more if all are. It stays within int32.
  const Tensor full_parts_left = emit(Op::Sub, {number(elements / size), emit(Op::ReplicaId, {})});
  const Tensor real =
      emit(Op::Select, {emit(Op::Less, {number(0), full_parts_left}), number(size),
                        emit(Op::Select, {emit(Op::Equal, {full_parts_left, number(0)}),
                                          number(elements % size), number(0)})});
  const Tensor is_real = emit(Op::Less, {emit(Op::Iota, {}, Type{DType::Int32, {size}}),
                                         emit(Op::Broadcast, {real}, part.shape())});
  return emit(Op::Select, {is_real, part, emit(Op::Broadcast, {filler}, part.shape())});
}

}  // namespace

Tensor cut_own_part(const Tensor& whole, int replicas) {
  const Shape part = part_shape(whole.shape(), replicas);
  const Tensor stacked = emit_reshape(padded_to_parts(whole, replicas), Shape{replicas} + part);
  return emit_reshape(
      emit(Op::DynamicSlice, {stacked, emit(Op::ReplicaId, {})}, BlockSpec{{0}, {1}}), part);
}

Tensor scatter_sum(const Tensor& summand, int replicas) {
  return emit(Op::ReduceScatter, {padded_to_parts(summand, replicas)},
              part_shape(summand.shape(), replicas));
}

Tensor gather_parts(const Tensor& part, const Shape& whole, int replicas, const Tensor& after) {
  const Tensor all =
      emit(Op::AllGather, after.defined() ? TensorList{part, after} : TensorList{part},
           joined_parts(part.shape(), replicas));
  if (all.shape().elements() == whole.elements()) return emit_reshape(all, whole);
  return emit_reshape(emit(Op::Slice, {all}, SliceSpec{0, 0, whole.elements(), 1}), whole);
}

Tensor reduce_parts(Op op, const Tensor& part, int64_t elements, int replicas) {
  const bool sums = op == Op::ReduceSum;
  Tensor own = sums ? emit(Op::Convert, {part}, accumulator_of(part.dtype())) : part;
  if (elements % replicas != 0) {
    own = with_padding_filled(
        own, elements,
        sums ? emit_filled({}, 0, own.dtype()) : emit(Op::Constant, {}, lowest_of(own.dtype())));
  }
  own = reduce_all_axes(op, own);
  if (sums) return emit(Op::Convert, {sum_over_replicas(own)}, part.dtype());
  return reduce_all_axes(op, gather_parts(emit_reshape(own, {1}), {replicas}, replicas, {}));
}

}  // namespace lockstep
