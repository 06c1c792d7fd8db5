#include <cstdlib>

#include "backend/mpi_hosts.h"
#include "core/fail.h"

namespace lockstep {

int from_environment(const char* name, int otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr ? static_cast<int>(std::strtol(value, nullptr, 10)) : otherwise;
}

std::shared_ptr<Hosts> join_hosts(double timeout_seconds) {
  // Not SLURM_NTASKS, which a batch script has too when it starts one process without srun.
  const int count =
      from_environment("OMPI_COMM_WORLD_SIZE",
                       from_environment("PMI_SIZE", from_environment("SLURM_STEP_NUM_TASKS", 1)));
  if (count <= 1) return nullptr;
  return join_mpi_hosts(timeout_seconds);
}

}  // namespace lockstep
