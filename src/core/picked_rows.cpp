#include "core/picked_rows.h"

#include <cstring>
#include <span>

namespace lockstep {
namespace {

// Shuffled rows lie far apart, so the processor cannot guess the next. Both ways ask for later
// ones.

/// A row of up to two pieces, which may overlap, needs no loop and no call.
template <size_t kPiece>
void copy_short_rows(const std::byte* from, size_t size, std::span<const int64_t> places,
                     size_t count, std::byte* to) {
  constexpr size_t kRowsAhead = 32;
  for (size_t i = 0; i < count; ++i, to += size) {
    const std::byte* const later =
        from + places[std::min(i + kRowsAhead, places.size() - 1)] * size;
    __builtin_prefetch(later, 0, 2);
    __builtin_prefetch(later + size - 1, 0, 2);
    const std::byte* const row = from + places[i] * size;
    std::memcpy(to, row, kPiece);
    std::memcpy(to + size - kPiece, row + size - kPiece, kPiece);
  }
}

void copy_long_rows(const std::byte* from, size_t size, std::span<const int64_t> places,
                    size_t count, std::byte* to) {
  copy_far_rows([&](size_t i) { return from + places[i] * size; }, size, count, places.size(), to);
}

}  // namespace

void PickedRows::copy(int64_t first, int64_t end, std::byte* to) const {
  const size_t size = row_bytes();
  const auto copy = size < 4 || size > 128 ? copy_long_rows
                    : size <= 8            ? copy_short_rows<4>
                    : size <= 16           ? copy_short_rows<8>
                    : size <= 32           ? copy_short_rows<16>
                    : size <= 64           ? copy_short_rows<32>
                                           : copy_short_rows<64>;
  if (size > 0) copy(source.bytes(), size, std::span(*places).subspan(first), end - first, to);
}

Array PickedRows::rows(int64_t first, int64_t end) const {
  Array rows = Array::uninitialized(source.shape().with(0, end - first), source.dtype());
  copy(first, end, rows.bytes());
  return rows;
}

Array PickedRows::stacked_under(const Array& head) const {
  Array stack =
      Array::uninitialized(head.shape().with(0, head.shape()[0] + count()), source.dtype());
  copy(0, count(), std::copy_n(head.bytes(), head.byte_size(), stack.bytes()));
  return stack;
}

}  // namespace lockstep
