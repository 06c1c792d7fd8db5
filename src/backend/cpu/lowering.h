#pragma once

#include "backend/cpu/slicing/slicing.h"

namespace lockstep::cpu {

/// Decomposes the composites that have no kernel, simplifies, and cuts the batch into slices. What
/// the first `urgent_results` results need comes first.
Graph lower_for_cpu(const Graph& graph, int urgent_results, int first_feed,
                    const SlicingLimits& limits);

}  // namespace lockstep::cpu
