#pragma once

#include "backend/device.h"

namespace lockstep::pjrt {

/// A program as StableHLO text: one `while` loop over its steps, or no loop if it takes only one.
///
/// Arguments: the state, the feeds stacked to `most_steps`, then the number of steps.
/// Results: the state that changes, which takes over its arguments' memory; a status of three
/// floats (steps completed, fault code, fault value); then the outputs.
std::string to_stablehlo(const Program& program, int replicas);

}  // namespace lockstep::pjrt
