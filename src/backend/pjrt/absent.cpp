// Takes the place of client/ in a build that has no PJRT header.
#ifndef LOCKSTEP_HAS_PJRT

#include "backend/pjrt/pjrt_device.h"
#include "core/fail.h"

namespace lockstep {

std::shared_ptr<Device> make_pjrt_device(const std::string& name,
                                         const DeviceOptions& /*options*/) {
  fail("the device {} needs PJRT, and this build has none: pjrt_c_api.h was not found", name);
}

}  // namespace lockstep

#endif
