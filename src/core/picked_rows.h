#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "core/numbers.h"
#include "lockstep/array.h"

namespace lockstep {

/// Copies the first `count` of `known` rows of `size` bytes, and meanwhile asks for later ones.
template <class RowOf>
void copy_far_rows(const RowOf& row_of, size_t size, size_t count, size_t known, std::byte* to) {
  constexpr size_t kLine = 64;
  constexpr size_t kBytesAhead = 4096;
  const size_t rows_ahead = std::clamp<size_t>(kBytesAhead / size, 1, 32);
  for (size_t i = 0; i < count; ++i) {
    const std::byte* const later = row_of(std::min(i + rows_ahead, known - 1));
    for (size_t at = 0; at < std::min(size, kBytesAhead); at += kLine)
      __builtin_prefetch(later + at, 0, 2);
    to = std::copy_n(row_of(i), size, to);
  }
}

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
  /// The rows of `head`, and then these.
  Array stacked_under(const Array& head) const;
};

}  // namespace lockstep
