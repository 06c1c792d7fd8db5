#pragma once

#include "graph/graph.h"

namespace lockstep {

/// The floating-point operations of one run: two for each product in a matmul, convolution, LSTM
/// or attention, masked or not, and one for each element that any other node makes.
double count_flops(const Graph& graph);
double count_flops(const Graph& graph, const Node& node);

/// The most bytes that the graph's values take at once, in the order of its nodes. Parameters and
/// results do not count, and reshapes and broadcasts take none.
int64_t estimate_working_bytes(const Graph& graph);

/// How often a step runs each body of a node, as far as shapes tell: a While without a limit counts
/// once, and so does each branch of a Cond.
inline int64_t runs_of(const BodySpec& spec) { return std::max<int64_t>(spec.length, 1); }

}  // namespace lockstep
