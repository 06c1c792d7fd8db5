#pragma once

#include "backend/cpu/kernel.h"

namespace lockstep::cpu {

/// What one product of a slice asks for ahead of its use.
struct Prefetches {
  struct Range {
    /// Negative for what `kernel` has prepared.
    ValueId value;
    int kernel;
    int64_t offset;
    int64_t size;
  };

  std::vector<Range> ranges;
  int64_t step = 0;
};

/// For each kernel of the body of a Sliced node. `moves_on` tells, for each parameter, whether the
/// next slice has the memory that follows it.
std::vector<Prefetches> plan_prefetches(const Graph& body, const std::vector<Kernel>& kernels,
                                        const std::vector<bool>& moves_on);

}  // namespace lockstep::cpu
