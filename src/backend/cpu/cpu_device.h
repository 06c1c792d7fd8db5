#pragma once

#include "backend/device.h"

namespace lockstep {

std::shared_ptr<Device> make_cpu_device(const DeviceOptions& options);
/// The threads that it uses by default.
int cpu_core_count();

}  // namespace lockstep
