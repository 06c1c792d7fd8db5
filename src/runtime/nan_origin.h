#pragma once

#include "graph/trace.h"

namespace lockstep {

/// Plays `graph` into the current trace, and gives an int32: 0 if no result holds a NaN, and else
/// the number, from 1, of the entry of `origins` that says where it came from. `origins` starts
/// with one for each parameter, and gets those of the ops.
Tensor find_nan_origin(const Graph& graph, const TensorList& arguments,
                       std::vector<std::string>& origins);

}  // namespace lockstep
