#include "backend/cpu/threads/machine.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "backend/cpu/threads/placement.h"

namespace lockstep::cpu {
namespace {

int64_t cores_in_quota(int64_t quota, int64_t period) {
  return quota > 0 && period > 0 ? ceil_div(quota, period) : INT32_MAX;
}

int64_t cgroup_cores() {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  int64_t cores = cores_in_quota(quota, period);

  // Version 2, where any group above ours may set the limit.
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::filesystem::path group = line.substr(4);; group = group.parent_path()) {
      quota = 0;
      std::ifstream("/sys/fs/cgroup" / group / "cpu.max") >> quota >> period;
      cores = std::min(cores, cores_in_quota(quota, period));
      if (!group.has_relative_path()) break;
    }
  }
  return cores;
}

}  // namespace

int usable_cores() {
  const Processors mask = allowed_processors();
  const int64_t allowed = mask.empty() ? std::thread::hardware_concurrency() : std::ssize(mask);
  return static_cast<int>(std::max<int64_t>(1, std::min(allowed, cgroup_cores())));
}

const CacheSizes& cache_sizes() {
  static const CacheSizes sizes = [] {
    const CacheSizes told{sysconf(_SC_LEVEL1_DCACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE)};
    return told.level1 > 0 && told.level2 > told.level1 ? told : CacheSizes{};
  }();
  return sizes;
}

}  // namespace lockstep::cpu
