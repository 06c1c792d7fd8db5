#pragma once

#include "backend/device.h"
#include "backend/pjrt/platform.h"

namespace lockstep::pjrt {

/// A program as StableHLO text: a `while` loop over its steps, or no loop if it takes only one.
/// Replicas are the partitions of one manually sharded computation, as in JAX's `shard_map`.
///
/// Arguments: the state, the stacks of each feed (`feed_stack_ends`), then the number of steps.
/// Results: the state that changes, which takes over its arguments' memory; a status of three
/// floats (steps completed, fault code, fault value); then the outputs.
std::string to_stablehlo(const Program& program, int replicas, Platform platform = Platform::Cpu);

/// The working memory of a replica, from the graph that XLA would be given.
int64_t estimate_xla_scratch_bytes(const Program& program, Platform platform);

}  // namespace lockstep::pjrt
