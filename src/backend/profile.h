#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/numbers.h"

namespace lockstep {

/// What a device has measured of its kernels.
struct KernelTimes {
  struct Total {
    std::string layer;
    std::string kernel;
    /// How it is blocked, where that is a choice.
    std::string configuration{};
    double seconds = 0;
    double flops = 0;
  };
  struct Span {
    int64_t kernel;
    int thread;
    double start;
    double seconds;
  };

  int64_t steps = 0;
  /// By the kernels' numbers.
  std::map<int64_t, Total> totals{};
  /// Only the first ones of a long run.
  std::vector<Span> spans{};
};

}  // namespace lockstep
