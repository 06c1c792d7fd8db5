#include "backend/launch.h"

#include <sched.h>
#include <unistd.h>

#include <cstdlib>
#include <numeric>
#include <sstream>

#include "core/environment.h"
#include "core/fail.h"
#include "core/numbers.h"

namespace lockstep {
namespace {

constexpr std::string_view kHowToRunAlone =
    "If each process is meant to be a job of its own, set LOCKSTEP_ALONE=1";

bool is_set(const char* name) { return !environment_value(name).empty(); }

int number_in(const char* name, int otherwise) {
  if (!is_set(name)) return otherwise;
  return static_cast<int>(
      std::clamp<int64_t>(std::strtoll(std::getenv(name), nullptr, 10), 0, INT32_MAX));
}

// A batch script has SLURM_NTASKS too, and may start one process without srun. Slurm gives such
// scripts and interactive shells no step, or one with a number near 2^32.
bool is_slurm_task() {
  return number_in("SLURM_STEP_ID", INT32_MAX) < INT32_MAX || number_in("SLURM_PROCID", 0) > 0;
}

/// The list is like "4(x2),3": four tasks on each of two nodes, then three.
int slurm_tasks_on_node() {
  int node = number_in("SLURM_NODEID", 0);
  std::istringstream list(environment_value("SLURM_STEP_TASKS_PER_NODE"));
  for (std::string entry; std::getline(list, entry, ',');) {
    std::istringstream fields(entry);
    int tasks = 1;
    int nodes = 1;
    if ((fields >> tasks).get() == '(') fields.ignore() >> nodes;
    if (node < nodes) return tasks;
    node -= std::max(nodes, 0);
  }
  return 1;
}

bool has_chosen_binding() {
  return std::ranges::any_of(
             std::array{"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_rmaps_base_mapping_policy",
                        "OMPI_MCA_hwloc_base_cpu_list", "OMPI_MCA_hwloc_base_cpu_set",
                        "OMPI_MCA_rmaps_base_cpus_per_rank", "OMPI_MCA_rmaps_rank_file_path",
                        "OMPI_MCA_orte_rankfile"},
             is_set) ||
         contains(std::array{"taskset", "numactl", "hwloc-bind"},
                  environment_value("OMPI_COMMAND"));
}

}  // namespace

Launch read_launch() {
  if (number_in("LOCKSTEP_ALONE", 0) != 0) return {};
  const auto launch = [](const char* variable, int index, int count, bool is_by_srun) {
    return Launch{number_in(variable, 1), variable, index, std::max(count, index + 1), is_by_srun};
  };
  // mpirun comes first: in a Slurm job, its processes inherit the variables of its own daemons.
  if (is_set("OMPI_COMM_WORLD_SIZE")) {
    return launch("OMPI_COMM_WORLD_SIZE", number_in("OMPI_COMM_WORLD_LOCAL_RANK", 0),
                  number_in("OMPI_COMM_WORLD_LOCAL_SIZE", 1), false);
  }
  if (is_set("PMI_SIZE") && (is_set("MPI_LOCALNRANKS") || !is_set("SLURM_LOCALID")))
    return launch("PMI_SIZE", number_in("MPI_LOCALRANKID", 0), number_in("MPI_LOCALNRANKS", 1),
                  false);
  for (const char* variable :
       {"PMI_SIZE", "SLURM_STEP_NUM_TASKS", is_slurm_task() ? "SLURM_NTASKS" : ""}) {
    if (is_set(variable))
      return launch(variable, number_in("SLURM_LOCALID", 0), slurm_tasks_on_node(), true);
  }
  return {};
}

void expect_launcher_serves_mpi(const Launch& launch) {
  require(!launch.is_by_srun ||
              std::ranges::any_of(std::array{"PMIX_RANK", "PMI_RANK", "PMI_SIZE"}, is_set),
          "srun started {} tasks ({}) without PMIx or PMI, so they cannot find each other, and "
          "each would train alone. Use `srun --mpi=pmix` (`--mpi=pmi2` for MPICH), or mpirun. {}",
          launch.count, launch.variable, kHowToRunAlone);
}

void expect_all_joined(const Launch& launch, int joined, const std::string& joiner) {
  require(launch.count <= 1 || joined == launch.count,
          "{} processes were started ({}), but {} joined {} of them. {}", launch.count,
          launch.variable, joiner, joined, kHowToRunAlone);
}

void undo_default_binding(const Launch& launch) {
  if (launch.variable != "OMPI_COMM_WORLD_SIZE" || launch.count > 2 || has_chosen_binding()) return;
  cpu_set_t own;
  cpu_set_t launchers;
  if (sched_getaffinity(0, sizeof own, &own) != 0 ||
      sched_getaffinity(getppid(), sizeof launchers, &launchers) != 0)
    return;
  constexpr int kMostThreadsOfCore = 2;
  if (CPU_COUNT(&own) > kMostThreadsOfCore || CPU_COUNT(&launchers) <= CPU_COUNT(&own)) return;
  // Version 5 lacks this variable, and does not pass on whether the user chose the binding.
  if (is_set("OMPI_MCA_orte_bound_at_launch")) {
    sched_setaffinity(0, sizeof launchers, &launchers);
  } else if (CPU_COUNT(&launchers) > CPU_COUNT(&own) * launch.count_on_machine) {
    warn(text("mpirun has bound this process to {} of {} processors; `--bind-to none` frees it",
              CPU_COUNT(&own), CPU_COUNT(&launchers)));
  }
}

std::vector<int64_t> own_gpus(const Launch& launch, int wanted) {
  if (launch.count_on_machine == 1 || (launch.is_by_srun && is_set("SLURM_GPUS_PER_TASK")))
    return {};
  const int each = std::max(wanted, 1);
  if (const std::string list = environment_value("CUDA_VISIBLE_DEVICES"); !list.empty()) {
    const int64_t visible = std::ranges::count(list, ',') + 1;
    // The launcher, or a script of the user's, has dealt them out already.
    if (visible == each) return {};
    require(visible >= int64_t{each} * launch.count_on_machine,
            "{} processes on this machine need {} GPUs each, but CUDA_VISIBLE_DEVICES={} has {}",
            launch.count_on_machine, each, list, visible);
  }
  std::vector<int64_t> own(each);
  std::iota(own.begin(), own.end(), int64_t{launch.index_on_machine} * each);
  return own;
}

}  // namespace lockstep
