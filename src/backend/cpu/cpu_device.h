#pragma once

#include "backend/cpu/slicing/slicing.h"
#include "backend/device.h"

namespace lockstep {

std::shared_ptr<Device> make_cpu_device(const DeviceOptions& options,
                                        const cpu::SlicingLimits& limits = {});
/// The threads that it uses by default.
int cpu_core_count();

}  // namespace lockstep
