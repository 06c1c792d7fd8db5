#pragma once

#include "graph/trace.h"

// Ways between a whole value and the replicas' parts of it, emitted into the current trace.
namespace lockstep {

/// This replica's part of a value that all of them have.
Tensor cut_own_part(const Tensor& whole, int replicas);
/// This replica's part of the sum of what each has.
Tensor scatter_sum(const Tensor& summand, int replicas);
/// It starts no sooner than `after` is computed, if that is defined.
Tensor gather_parts(const Tensor& part, const Shape& whole, int replicas, const Tensor& after);
/// The ReduceSum or ReduceMax of all `elements` of a value, as a scalar.
Tensor reduce_parts(Op op, const Tensor& part, int64_t elements, int replicas);

}  // namespace lockstep
