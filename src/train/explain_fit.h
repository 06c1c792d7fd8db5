#pragma once

#include "backend/pjrt/topology_device.h"
#include "runtime/compiled_step.h"

// Whether a step fits on chips that are not there.
namespace lockstep {

struct FitQuestion {
  /// Traces the step anew, for so many rows in the whole batch.
  std::function<CompiledStep::Variant(int64_t rows, Sharding)> trace;
  int64_t batch_size = 0;
  /// Whether the strategy leaves the sharding to the engine.
  bool chooses_sharding = true;
  /// Whether to leave the compiler out.
  bool only_estimates = false;
};

/// Lines on the memory of `asked`, which is the trace for the question's batch, on the largest
/// batch that fits, and on what to change.
std::string describe_fit(pjrt::TopologyDevice& device, const FitQuestion& question,
                         const CompiledStep::Variant& asked);

}  // namespace lockstep
