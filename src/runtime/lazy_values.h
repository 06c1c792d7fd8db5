#pragma once

#include <cstdint>

namespace lockstep {

/// Programs for lazy tensors are kept by their structure, up to this many.
inline constexpr int kMostLazyPrograms = 256;

struct LazyStatistics {
  std::int64_t compilations = 0;
  int programs = 0;
};

LazyStatistics lazy_statistics();

}  // namespace lockstep
