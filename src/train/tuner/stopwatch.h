#pragma once

#include <bit>
#include <chrono>

#include "train/model_state.h"

namespace lockstep::tuner {

/// Gives every host the same times, so that all decide alike. Each must make the same calls.
class Stopwatch {
 public:
  explicit Stopwatch(const Model& model) : hosts_(state_of(model).hosts()) {}

  /// Since it was made, on the slowest host.
  double seconds() const {
    const float own = std::chrono::duration<float>(Clock::now() - start_).count();
    // Positive floats are ordered as their bits are.
    return std::bit_cast<float>(-hosts_->smallest(-std::bit_cast<int32_t>(own)));
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::shared_ptr<HostExchange> hosts_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace lockstep::tuner
