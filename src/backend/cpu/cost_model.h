#pragma once

#include <span>

#include "core/numbers.h"

// Times on paper, in nanoseconds of a nominal core. They choose how threads share a kernel, and
// `explain` reports them. They never choose the order of a sum.
namespace lockstep::cpu {

/// At 100 GFLOP/s.
constexpr double product_time(int64_t multiply_adds) {
  return 0.02 * static_cast<double>(multiply_adds);
}

/// Of reading or writing so many elements, at 16 GB/s of float32.
constexpr double memory_time(int64_t elements) { return 0.25 * static_cast<double>(elements); }

/// Of starting a parallel loop, and of waiting for its end.
constexpr double barrier_time(int threads) { return 1000 + 30.0 * threads; }

/// Of a parallel loop whose tasks take `each`.
constexpr double loop_time(int threads, int64_t tasks, double each) {
  const double time = static_cast<double>(ceil_div(tasks, threads)) * each;
  return threads > 1 && tasks > 1 ? time + barrier_time(threads) : time;
}

}  // namespace lockstep::cpu
