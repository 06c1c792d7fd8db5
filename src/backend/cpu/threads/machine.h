#pragma once

#include "core/numbers.h"

// What the back end knows of the processor. None of it changes a result.
namespace lockstep::cpu {

/// The cores that this process may use: its affinity mask, capped by its cgroup's quota.
int usable_cores();

/// The machine's memory in bytes, capped by this process's cgroup.
int64_t usable_memory();
/// What this process has in memory now.
int64_t resident_memory();

/// Of one core, in bytes. The defaults stand in where the system does not tell.
struct CacheSizes {
  int64_t level1 = 32 << 10;
  int64_t level2 = 1 << 20;
};
const CacheSizes& cache_sizes();

}  // namespace lockstep::cpu
