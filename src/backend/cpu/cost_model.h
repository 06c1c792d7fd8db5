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

/// Of so many elementwise ops on values that are in the cache.
constexpr double arithmetic_time(int64_t ops) { return 0.05 * static_cast<double>(ops); }

/// Of starting a parallel loop, and of waiting for its end.
constexpr double barrier_time(int threads) { return 1000 + 30.0 * threads; }

/// What a parallel loop costs. Work on one thread is a loop of one task.
struct Loop {
  static Loop serial(double time) { return {1, time, time}; }
  static Loop of_equal(int64_t tasks, double each) {
    return {tasks, static_cast<double>(tasks) * each, each};
  }
  /// Its tasks share some items, as `part_start` deals them, and each has an overhead.
  static Loop over(int64_t items, int64_t tasks, double per_item, double per_task = 0);

  void add_task(double time);
  /// The same, on one thread unless `worth_sharing`.
  Loop shared_if(bool worth_sharing) const { return worth_sharing ? *this : serial(total); }
  /// Until its last task ends, in the worst order, and with its barrier.
  double time_on(int threads) const;

  int64_t tasks = 0;
  double total = 0;
  double longest = 0;
};

/// Of loops that run one after another.
double time_on(int threads, std::span<const Loop> loops);

/// Until the last task ends, if takers share them as TaskQueues has them do.
double schedule_time(int takers, std::span<const double> tasks);

/// Into how many parts, up to `most`, to cut each of some equal tasks, so that few threads idle.
int64_t parts_to_fill(int threads, int64_t tasks, int64_t most);

}  // namespace lockstep::cpu
