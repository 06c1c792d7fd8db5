#include <cstdlib>

#include "backend/mpi_hosts.h"
#include "core/fail.h"

namespace lockstep {

int from_environment(const char* name, int otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr ? static_cast<int>(std::strtol(value, nullptr, 10)) : otherwise;
}

std::shared_ptr<Hosts> join_hosts([[maybe_unused]] double timeout_seconds) {
  // Not SLURM_NTASKS, which a batch script has too when it starts one process without srun.
  const int count =
      from_environment("OMPI_COMM_WORLD_SIZE", from_environment("SLURM_STEP_NUM_TASKS", 1));
  if (count <= 1) return nullptr;
#ifdef LOCKSTEP_HAS_MPI
  return join_mpi_hosts(timeout_seconds);
#else
  fail(
      "a job of {} processes needs MPI, and this build has none; configure it with "
      "-DLOCKSTEP_WITH_MPI=ON",
      count);
#endif
}

}  // namespace lockstep
