#pragma once

#include <cstdint>

#include "lockstep/tensor.h"

namespace lockstep {

/// Programs for lazy tensors are kept by their structure, up to this many.
inline constexpr int kMostLazyPrograms = 256;

struct LazyStatistics {
  std::int64_t compilations = 0;
  int programs = 0;
};

LazyStatistics lazy_statistics();

/// As `Tensor::value` without its copy, so nothing may write to the array.
Array shared_value_of(const Tensor& tensor);

}  // namespace lockstep
