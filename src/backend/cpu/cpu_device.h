#pragma once

#include "backend/cpu/slicing/slicing.h"
#include "backend/cpu/thread_pool.h"
#include "backend/device.h"

namespace lockstep {

std::shared_ptr<Device> make_cpu_device(const DeviceOptions& options,
                                        const cpu::SlicingLimits& limits = {},
                                        cpu::LineSharing sharing = cpu::line_sharing_here());
/// The threads that it uses by default.
int cpu_core_count();

}  // namespace lockstep
