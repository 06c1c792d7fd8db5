#pragma once

#include <random>

#include "core/numbers.h"
#include "lockstep/lockstep.h"

namespace lockstep {

/// A seeded source of choices for property tests.
class Chooser {
 public:
  explicit Chooser(int seed) : engine_(seed) {}

  /// Both ends included.
  int between(int low, int high) { return low + static_cast<int>(engine_() % (high - low + 1)); }
  bool flip() { return between(0, 1) == 1; }
  template <class T>
  T among(const std::vector<T>& options) {
    return options[between(0, count_of(options) - 1)];
  }
  Array normal(const Shape& shape) { return random_normal(shape, between(0, 1 << 30)); }

 private:
  std::mt19937 engine_;
};

}  // namespace lockstep
