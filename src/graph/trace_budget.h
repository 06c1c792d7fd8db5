#pragma once

#include <cstdint>

namespace lockstep {

/// While it lives, tracing on this thread throws after that many ops and calls of layers.
class TraceBudget {
 public:
  explicit TraceBudget(std::int64_t most);
  ~TraceBudget();
  TraceBudget(const TraceBudget&) = delete;
  TraceBudget& operator=(const TraceBudget&) = delete;

  static void spend(std::int64_t count = 1);

 private:
  std::int64_t most_;
  std::int64_t spent_ = 0;
  TraceBudget* previous_;
};

}  // namespace lockstep
