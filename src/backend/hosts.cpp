#include <mutex>

#include "backend/launch.h"
#include "backend/mpi_hosts.h"

namespace lockstep {

std::shared_ptr<Hosts> join_hosts(double timeout_seconds) {
  const Launch launch = read_launch();
  static std::once_flag is_unbound;
  std::call_once(is_unbound, undo_default_binding, launch);
  if (launch.count <= 1) return nullptr;
  expect_launcher_serves_mpi(launch);
  std::shared_ptr<Hosts> hosts = join_mpi_hosts(timeout_seconds);
  expect_all_joined(launch, hosts->count(), "MPI");
  return hosts;
}

}  // namespace lockstep
