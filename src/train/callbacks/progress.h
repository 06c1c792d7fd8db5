#pragma once

#include "lockstep/callback.h"

namespace lockstep {

/// The callbacks, and after them one that prints progress as `verbose` asks.
std::vector<CallbackRef> with_progress(std::vector<CallbackRef> callbacks, int verbose);

}  // namespace lockstep
