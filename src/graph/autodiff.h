#pragma once

#include "graph/op_rules.h"

namespace lockstep {

/// Reverse-mode differentiation in the current trace. Returns a cotangent for each of `inputs`,
/// undefined where no output depends on it. Outputs with an undefined cotangent are left out.
TensorList backpropagate(const TensorList& outputs, const TensorList& cotangents,
                         const TensorList& inputs);

}  // namespace lockstep
