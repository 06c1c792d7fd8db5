#pragma once

#include <array>

#include "core/numbers.h"

namespace lockstep::cpu {

inline constexpr int64_t kCacheLine = 64;

/// Asks for the start of a row. The processor follows a longer one by itself.
[[gnu::always_inline]] inline void fetch_row(const float* row, int64_t width) {
  constexpr int64_t kFloatsInLine = kCacheLine / sizeof(float);
  for (int64_t at = 0; at < std::min(width, 16 * kFloatsInLine); at += kFloatsInLine)
    __builtin_prefetch(row + at);
}

/// Asks for a cache line in order to write it. Stores that each had to take theirs from another
/// core would wait one after another. The address may lie past the end of its array.
[[gnu::always_inline]] inline void prefetch_for_write(const float* first, int64_t offset) {
#if defined(__x86_64__)
  // For the builtin to give this, all kernels would need a flag. Older processors ignore it.
  asm("prefetchw (%0, %1, 4)" : : "r"(first), "r"(offset));
#else
  __builtin_prefetch(first + offset, 1);
#endif
}

/// The step of a Lookahead that fetches so many floats in so many rounds.
constexpr int64_t fetch_step(int64_t floats, int64_t rounds) {
  return std::min(kCacheLine,
                  ceil_div(floats * int64_t{sizeof(float)}, std::max<int64_t>(rounds, 1)));
}

/// Memory that the next kernels will use. A product asks for a little of it in each round of its
/// inner loop, so that the wait for memory hides behind arithmetic.
class Lookahead {
 public:
  static constexpr int kMostRanges = 8;

  /// Asks for a cache line, and moves on.
  struct Cursor {
    [[gnu::always_inline]] void fetch() {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): a prefetch may pass the end of its array.
      __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
      address += step;
    }

    std::uintptr_t address;
    std::uintptr_t step;
    int64_t rounds;
  };

  /// `step` is in bytes for each round.
  explicit Lookahead(int64_t step) : step_(step) {}

  /// `rows` stretches of `count` that lie `row_step` apart.
  void add(const float* first, int64_t count, int64_t rows = 1, int64_t row_step = 0) {
    add_bytes(first, count * sizeof(float), rows, row_step * sizeof(float));
  }
  void add_bytes(const void* first, size_t size, int64_t rows, size_t row_step) {
    ranges_[count_++] = {reinterpret_cast<std::uintptr_t>(first), size, rows, row_step};
  }

  /// A cursor for the next rounds, of which it may cover fewer than asked for. With nothing left to
  /// fetch, it stays on a line that is at hand.
  [[gnu::always_inline]] static Cursor take(Lookahead* ahead, int64_t rounds,
                                            const float* at_hand) {
    if (ahead == nullptr || ahead->current_ == ahead->count_)
      return {reinterpret_cast<std::uintptr_t>(at_hand), 0, rounds};
    Range& range = ahead->ranges_[ahead->current_];
    Cursor cursor{range.start + ahead->done_, ahead->step_, rounds};
    ahead->done_ += rounds * ahead->step_;
    if (ahead->done_ < range.size) return cursor;
    cursor.rounds -= static_cast<int64_t>((ahead->done_ - range.size) / kCacheLine);
    ahead->done_ = 0;
    range.start += range.row_step;
    if (--range.rows == 0) ++ahead->current_;
    return cursor;
  }

 private:
  struct Range {
    std::uintptr_t start, size;
    int64_t rows;
    std::uintptr_t row_step;
  };

  std::array<Range, kMostRanges> ranges_;
  std::uintptr_t done_ = 0;
  int count_ = 0;
  int current_ = 0;
  std::uintptr_t step_;
};

}  // namespace lockstep::cpu
