#pragma once

#include "graph/trace.h"

namespace lockstep {

/// Which keys each query sees: those that pass every bound, and the rest of the mask. All tensors
/// broadcast to (batch, heads, queries, keys).
struct Visibility {
  /// Int32, and alike for all heads. A query does not see a key whose level is above its limit.
  struct Bound {
    Tensor limits;
    Tensor levels;
  };

  std::vector<Bound> bounds{};
  /// Undefined if the bounds say it all.
  Tensor rest{};
};

/// What all of `masks` allow. It reads how they were made, and turns padding masks and comparisons
/// of a query's number with a key's into bounds, which are linear in the length.
Visibility factor_masks(const TensorList& masks);

}  // namespace lockstep
