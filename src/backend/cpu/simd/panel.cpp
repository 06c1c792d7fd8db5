#include "backend/cpu/simd/panel.h"

#include "backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/panel.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

// A tile takes three quarters of the vector registers: AVX-512 has 32, the others 16.
constexpr int kMostVectors = kLanes == 16 ? 4 : 2;

constexpr int tile_height(int vectors) { return vectors == kMostVectors ? 6 : 8; }

template <int kRows, int kVectors>
using Sums = std::array<std::array<Floats, kVectors>, kRows>;

template <int kRows, int kVectors>
HWY_INLINE void store_tile(const Panel& panel, int64_t first_row,
                           const Sums<kRows, kVectors>& sums) {
  const int64_t in_last = panel.columns - (kVectors - 1) * kLanes;
  float* const c = panel.c;

  const int64_t* const offsets = panel.c_rows + first_row;
  const bool relu = panel.relu;
  LOCKSTEP_UNROLL
  for (int m = 0; m < kRows; ++m) {
    const int64_t row = offsets[m];
    LOCKSTEP_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      Floats value = sums[m][v];

      if (relu) value = rectify(value);
      store_up_to(v + 1 < kVectors ? kLanes : in_last, value, c + row + v * kLanes);
    }
  }
}

template <int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(const Panel& panel, int64_t first_row) {
  Sums<kRows, kVectors> sums;
  std::array<const float*, kRows> rows;
  LOCKSTEP_UNROLL
  for (int m = 0; m < kRows; ++m) {
    rows[m] = panel.a + panel.a_rows[first_row + m];
    LOCKSTEP_UNROLL
    for (int v = 0; v < kVectors; ++v)
      sums[m][v] = panel.bias != nullptr ? load(panel.bias + v * kLanes) : splat(0);
  }
  if (panel.addend != nullptr) {
    LOCKSTEP_UNROLL
    for (int m = 0; m < kRows; ++m) {
      const float* const addend = panel.addend + panel.c_rows[first_row + m];
      LOCKSTEP_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[m][v] = hn::Add(sums[m][v], load(addend + v * kLanes));
    }
  }
  const int64_t a_step = panel.a_step;
  const int64_t b_step = panel.b_step;
  for (const Segment& segment : panel.segments) {
    const float* b = panel.b + segment.b;
    int64_t k = segment.a;
    for (int64_t rounds = segment.depth; rounds > 0;) {
      Lookahead::Cursor cursor = Lookahead::take(kVectors > 1 ? panel.ahead : nullptr, rounds, b);
      rounds -= cursor.rounds;
      for (const int64_t end = k + cursor.rounds * a_step; k != end; k += a_step, b += b_step) {
        if (kVectors > 1) cursor.fetch();
        std::array<Floats, kVectors> right;
        LOCKSTEP_UNROLL
        for (int v = 0; v < kVectors; ++v) right[v] = load(b + v * kLanes);
        LOCKSTEP_UNROLL
        for (int m = 0; m < kRows; ++m) {
          const Floats left = splat(rows[m][k]);
          LOCKSTEP_UNROLL
          for (int v = 0; v < kVectors; ++v) sums[m][v] = hn::MulAdd(left, right[v], sums[m][v]);
        }
      }
    }
  }
  store_tile<kRows, kVectors>(panel, first_row, sums);
}

/// Full tiles, then lower ones for the rows that are left.
template <int kRows, int kVectors>
HWY_INLINE void multiply_rows(const Panel& panel, int64_t row) {
  // A long sum leaves time to fetch the next tile of c.
  const bool fetches = !panel.segments.empty() && panel.segments[0].depth >= 64;
  for (; row + kRows <= panel.rows; row += kRows) {
    const float* const c = panel.addend != nullptr ? panel.addend : panel.c;
    for (int64_t m = row + kRows; fetches && m < std::min(row + int64_t{2} * kRows, panel.rows);
         ++m) {
      for (int v = 0; v < kVectors; v += 16 / kLanes)
        __builtin_prefetch(c + panel.c_rows[m] + v * kLanes);
    }
    multiply_tile<kRows, kVectors>(panel, row);
  }
  if constexpr (kRows > 1) multiply_rows<(kRows > 4 ? 4 : kRows - 1), kVectors>(panel, row);
}

template <int kVectors>
void multiply_panel(const Panel& panel) {
  if constexpr (kVectors > 1) {
    if (panel.columns <= (kVectors - 1) * kLanes) return multiply_panel<kVectors - 1>(panel);
  }
  multiply_rows<tile_height(kVectors), kVectors>(panel, 0);
}

HWY_INLINE void transpose_4x4(const float* from, int64_t from_step, float* to, int64_t to_step) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < 16; ++i) to[i / 4 * to_step + i % 4] = from[i % 4 * from_step + i / 4];
#else
  const hn::FixedTag<float, 4> four;
  const auto row0 = hn::LoadU(four, from);
  const auto row1 = hn::LoadU(four, from + from_step);
  const auto row2 = hn::LoadU(four, from + 2 * from_step);
  const auto row3 = hn::LoadU(four, from + 3 * from_step);
  const auto even_low = hn::InterleaveLower(four, row0, row2);
  const auto even_high = hn::InterleaveUpper(four, row0, row2);
  const auto odd_low = hn::InterleaveLower(four, row1, row3);
  const auto odd_high = hn::InterleaveUpper(four, row1, row3);
  hn::StoreU(hn::InterleaveLower(four, even_low, odd_low), four, to);
  hn::StoreU(hn::InterleaveUpper(four, even_low, odd_low), four, to + to_step);
  hn::StoreU(hn::InterleaveLower(four, even_high, odd_high), four, to + 2 * to_step);
  hn::StoreU(hn::InterleaveUpper(four, even_high, odd_high), four, to + 3 * to_step);
#endif
}

void pack_transposed(const float* from, int64_t step, int64_t depth, int64_t columns, float* packed,
                     int64_t packed_step) {
  const int64_t last_vector = (columns - 1) / kLanes * kLanes;
  for (int64_t k = 0; k < depth && columns % kLanes != 0; ++k)
    store(splat(0), packed + k * packed_step + last_vector);
  const int64_t whole_depth = depth / 4 * 4;
  const int64_t whole_columns = columns / 4 * 4;
  // Blocks of one cache line along k, so that each line on either side is touched once.
  for (int64_t block = 0; block < whole_depth; block += 16) {
    for (int64_t n = 0; n < whole_columns; n += 4) {
      for (int64_t k = block; k < std::min(block + 16, whole_depth); k += 4) {
        transpose_4x4(from + n * step + k, step, packed + k * packed_step + n, packed_step);
      }
    }
  }
  for (int64_t n = 0; n < columns; ++n) {
    for (int64_t k = n < whole_columns ? whole_depth : 0; k < depth; ++k)
      packed[k * packed_step + n] = from[n * step + k];
  }
}

void pack_panel(const float* from, int64_t step, bool transposed, int64_t depth, int64_t columns,
                float* packed, int64_t packed_step) {
  if (transposed) return pack_transposed(from, step, depth, columns, packed, packed_step);
  const int64_t whole = columns / kLanes * kLanes;
  const auto in_tail = hn::FirstN(kFloats, columns - whole);
  for (int64_t k = 0; k < depth; ++k, from += step, packed += packed_step) {
    for (int64_t n = 0; n < whole; n += kLanes) store(load(from + n), packed + n);
    if (whole < columns) store(hn::IfThenElseZero(in_tail, load(from + whole)), packed + whole);
  }
}

const PanelOps* make_panel_ops() {
  static const PanelOps ops = {kLanes, kMostVectors * kLanes, multiply_panel<kMostVectors>,
                               pack_panel};
  return &ops;
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(make_panel_ops);

const PanelOps& panel_ops() { return *HWY_DYNAMIC_DISPATCH(make_panel_ops)(); }

}  // namespace lockstep::cpu
#endif
