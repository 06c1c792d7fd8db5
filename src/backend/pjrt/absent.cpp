// Takes the place of client/ in a build that has no PJRT header.
#ifndef LOCKSTEP_HAS_PJRT

#include "backend/pjrt/discovery.h"
#include "backend/pjrt/pjrt_device.h"
#include "backend/pjrt/topology_device.h"
#include "core/fail.h"

namespace lockstep {

void pjrt::fail_without_pjrt(const std::string& device) {
  fail(
      "the device {} needs PJRT, and this build has none; configure it with "
      "-DLOCKSTEP_WITH_PJRT=ON",
      device);
}

pjrt::OfflineCompiler pjrt::open_offline_compiler(const Topology& topology) {
  fail_without_pjrt(topology.device());
}

std::shared_ptr<Device> make_pjrt_device(const std::string& name,
                                         const DeviceOptions& /*options*/) {
  pjrt::fail_without_pjrt(name);
}

}  // namespace lockstep

#endif
