#pragma once

#include "backend/cpu/kernel.h"

namespace lockstep::cpu {

/// Decomposes the composites that have no kernel, and simplifies. What the first `urgent_results`
/// results need comes first.
Graph lower_for_cpu(const Graph& graph, int urgent_results);

/// The kernels of a lowered graph, in the order to run them.
std::vector<Kernel> select_kernels(const Graph& graph, int threads);

}  // namespace lockstep::cpu
