#pragma once

#include <functional>

#include "core/numbers.h"

namespace lockstep {

/// Threads that would otherwise wait, such as a device's between its steps.
class SpareThreads {
 public:
  using Task = std::function<void(int64_t)>;

  virtual ~SpareThreads() = default;
  /// Calls `task` with each number below `count`, and returns when all are done. It must not throw.
  /// False, and calls nothing, if no thread is spare.
  virtual bool share(int64_t /*count*/, const Task& /*task*/) { return false; }
};

/// Calls `copy(first, end)` on parts of `rows`, which hold `bytes` in all. `threads` may be null.
template <class Copy>
void copy_in_parts(SpareThreads* threads, int64_t rows, size_t bytes, const Copy& copy) {
  constexpr size_t kBytesInPart = 64 << 10;
  const int64_t parts = std::min(rows, static_cast<int64_t>(bytes / kBytesInPart));
  const auto task = [&](int64_t part) {
    copy(part_start(rows, part, parts), part_start(rows, part + 1, parts));
  };
  if (threads == nullptr || parts < 2 || !threads->share(parts, std::cref(task))) copy(0, rows);
}

}  // namespace lockstep
