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

/// The folders of this process's cgroup of version 2 and of those above it, which may all set
/// limits.
std::vector<std::filesystem::path> cgroup_folders() {
  std::vector<std::filesystem::path> folders;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::filesystem::path group = line.substr(4);; group = group.parent_path()) {
      folders.push_back("/sys/fs/cgroup" / group);
      if (!group.has_relative_path()) break;
    }
  }
  return folders;
}

int64_t limit_in(const std::filesystem::path& file) {
  int64_t limit = 0;
  std::ifstream(file) >> limit;
  return limit > 0 ? limit : INT64_MAX;
}

int64_t cgroup_cores() {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  int64_t cores = cores_in_quota(quota, period);
  for (const std::filesystem::path& group : cgroup_folders()) {
    quota = 0;
    std::ifstream(group / "cpu.max") >> quota >> period;
    cores = std::min(cores, cores_in_quota(quota, period));
  }
  return cores;
}

}  // namespace

int usable_cores() {
  const Processors mask = allowed_processors();
  const int64_t allowed = mask.empty() ? std::thread::hardware_concurrency() : std::ssize(mask);
  return static_cast<int>(std::max<int64_t>(1, std::min(allowed, cgroup_cores())));
}

int64_t usable_memory() {
  static const int64_t bytes = [] {
    int64_t least = std::min<int64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                                      limit_in("/sys/fs/cgroup/memory/memory.limit_in_bytes"));
    for (const std::filesystem::path& group : cgroup_folders())
      least = std::min(least, limit_in(group / "memory.max"));
    return least;
  }();
  return bytes;
}

int64_t resident_memory() {
  int64_t mapped = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

const CacheSizes& cache_sizes() {
  static const CacheSizes sizes = [] {
    CacheSizes told{sysconf(_SC_LEVEL1_DCACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE)};
    // On Arm the C library does not know.
    if (told.level1 <= 0) told = cache_sizes_in_topology();
    return told.level1 > 0 && told.level2 > told.level1 ? told : CacheSizes{};
  }();
  return sizes;
}

}  // namespace lockstep::cpu
