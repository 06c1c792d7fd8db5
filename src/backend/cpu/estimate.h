#pragma once

#include "backend/cpu/plan.h"
#include "backend/device.h"

namespace lockstep::cpu {

/// From two plans of one graph: one for a single thread, and one for all.
Parallelism estimate_parallelism(const Plan& alone, const Plan& shared);

}  // namespace lockstep::cpu
