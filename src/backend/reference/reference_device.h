#pragma once

#include "backend/device.h"

namespace lockstep {

std::shared_ptr<Device> make_reference_device(const DeviceOptions& options);

}  // namespace lockstep
