#pragma once

#include "backend/device.h"

namespace lockstep {

/// 0 threads means every core that the process may use.
std::shared_ptr<Device> make_cpu_device(int threads);

}  // namespace lockstep
