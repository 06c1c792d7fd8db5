#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What mpirun or srun has told this process through its environment.
namespace lockstep {

struct Launch {
  /// The processes of the job.
  int count = 1;
  /// The variable that says so.
  std::string variable{};
  int index_on_machine = 0;
  int count_on_machine = 1;
  bool is_by_srun = false;
};

Launch read_launch();

/// Throws if the launcher offers MPI no way to find the other processes. Some MPIs abort then.
void expect_launcher_serves_mpi(const Launch& launch);
/// Throws unless all processes are in the job, since each part of it would have a chief.
void expect_all_joined(const Launch& launch, int joined, const std::string& joiner);

/// Open MPI binds each process of a job of two to one core, unless it is told otherwise. This
/// gives the calling thread, and those that it starts, the launcher's cores.
void undo_default_binding(const Launch& launch);

/// Which of the visible GPUs this process takes. Empty for all of them. `wanted` may be 0.
std::vector<std::int64_t> own_gpus(const Launch& launch, int wanted);

}  // namespace lockstep
