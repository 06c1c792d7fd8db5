#pragma once

#include "graph/graph.h"

namespace lockstep {

/// The floating-point operations of one run: two for each product in a matmul, convolution or
/// LSTM, and one for each element that any other node makes.
double count_flops(const Graph& graph);
double count_flops(const Graph& graph, const Node& node);

int64_t byte_size(const Type& type);

}  // namespace lockstep
