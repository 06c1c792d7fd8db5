#pragma once

#include <memory>
#include <vector>

#include "core/spare_threads.h"
#include "lockstep/array.h"

namespace lockstep {

/// Rows of an array that are chosen, but not yet copied.
struct PickedRows {
  Array source;
  std::shared_ptr<const std::vector<int64_t>> places;

  int64_t count() const { return std::ssize(*places); }
  size_t row_bytes() const { return source.byte_size() / source.shape()[0]; }

  /// Copies those from number `first` up to `end`.
  void copy(int64_t first, int64_t end, std::byte* to) const;
  /// The same, as a new array.
  Array rows(int64_t first, int64_t end) const;
  /// The rows of `head`, and then all of these. `threads` may be null.
  Array stacked_under(const Array& head, SpareThreads* threads) const;
};

}  // namespace lockstep
