#pragma once

#include "graph/trace.h"

namespace lockstep {

/// Reverse-mode differentiation, in the current trace or of lazy tensors. Returns a cotangent for
/// each of `inputs`, undefined where no output depends on it. Outputs with an undefined cotangent
/// are left out.
TensorList backpropagate(const TensorList& outputs, const TensorList& cotangents,
                         const TensorList& inputs);

/// Computes `function` again, and returns the cotangents of those arguments that are `wanted`.
TensorList pull_back(const TracedFunction& function, const TensorList& arguments,
                     const TensorList& cotangents, const std::vector<bool>& wanted);
TensorList pull_back(const Graph& graph, const TensorList& arguments, const TensorList& cotangents,
                     const std::vector<bool>& wanted);

/// The gradient of a composite, from its decomposition.
TensorList gradient_by_decomposition(const Backward& backward);

}  // namespace lockstep
