#pragma once

#include "backend/device.h"
#include "backend/pjrt/platform.h"

// How the steps of a call are grouped. One program serves every number of steps, since two could
// differ in their rounding, and a resumed run groups its steps anew.
namespace lockstep::pjrt {

/// Each feed comes as a few stacks, so that a call of few steps need not send them all. These are
/// the steps at which they end, the last at `most_steps`.
std::vector<int> feed_stack_ends(const Program& program, Platform platform);

/// A GPU waits for the host whenever a loop's condition depends on data. So short steps run in
/// blocks of this constant length, in which those past the last, or after a fault, are masked.
int steps_per_block(const Program& program, Platform platform);

}  // namespace lockstep::pjrt
