#pragma once

#include "core/numbers.h"
#include "graph/type.h"

namespace lockstep {

/// What one replica holds of a sharded value: an equal stretch of its elements, in order. The last
/// stretches are padded. Where the rows divide, a part keeps the other axes, and so a TPU's tiling.
inline Shape part_shape(const Shape& whole, int replicas) {
  if (!whole.empty() && whole[0] % replicas == 0) return whole.with(0, whole[0] / replicas);
  return {ceil_div(whole.elements(), replicas)};
}

inline Type part_type(const Type& whole, int replicas) {
  return {whole.dtype, part_shape(whole.shape, replicas)};
}

}  // namespace lockstep
