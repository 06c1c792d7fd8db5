#pragma once

#include "runtime/step_context.h"

// From the program of one device with the whole batch to the one that each replica runs.
namespace lockstep {

/// Deals the batch to the replicas and shards the state: as the strategy says, or else as little as
/// fits. Returns the sharding that it took.
Sharding distribute(TracedStep& step, const Strategy::State& strategy);

}  // namespace lockstep
