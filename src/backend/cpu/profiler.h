#pragma once

#include <chrono>
#include <map>

#include "backend/profile.h"

namespace lockstep::cpu {

struct Frame;
struct Kernel;

/// Times the kernels of one replica, on each of its threads.
class Profiler {
 public:
  explicit Profiler(int threads) : threads_(threads) {}

  /// Calls one of the kernel's functions. Only `is_work` counts towards its calls and its flops.
  void time(const Kernel& kernel, const std::function<void(const Frame&)>& function,
            const Frame& frame, bool is_work);
  void count_step() { ++steps_; }
  KernelTimes times() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct alignas(64) Thread {
    /// By the kernels' numbers.
    std::map<int64_t, KernelTimes::Total> totals;
    std::vector<KernelTimes::Span> spans;
    double seconds = 0;
  };

  double seconds_so_far() const;

  std::vector<Thread> threads_;
  Clock::time_point origin_ = Clock::now();
  int64_t steps_ = 0;
};

}  // namespace lockstep::cpu
