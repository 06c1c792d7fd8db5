#pragma once

#include "backend/device.h"

namespace lockstep {

/// `name` is "tpu", "cuda", "xla-cpu" or "pjrt:PATH".
std::shared_ptr<Device> make_pjrt_device(const std::string& name, const DeviceOptions& options);

}  // namespace lockstep
