// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_SPARSE_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_SPARSE_TILE_INL_H
#undef LOCKSTEP_SIMD_SPARSE_TILE_INL_H
#else
#define LOCKSTEP_SIMD_SPARSE_TILE_INL_H
#endif

#include "backend/cpu/simd/math-inl.h"
#include "backend/cpu/simd/panel.h"

// A panel's product that skips the zeros of a. The other terms are added in the same order, so
// finite numbers give the same sums.
HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

// Each row has its own zeros, so a tile is one row, and wide enough to hide the latency of its
// sums.
constexpr int kSparseVectors = 8;
constexpr int64_t kSparseWidth = kSparseVectors * kLanes;

/// Bit k is set where `values[k]` is not zero.
HWY_INLINE uint64_t mark_nonzero(const float* values, int64_t count) {
  uint64_t zeros = 0;
  const auto mark_vector = [&](int64_t k) LOCKSTEP_INLINE_LAMBDA {
    std::array<uint8_t, 8> bytes{};
    hn::StoreMaskBits(kFloats, hn::Eq(load(values + k), splat(0)), bytes.data());
    zeros |= (bytes[0] | (kLanes > 8 ? uint64_t{bytes[1]} << 8U : 0)) << k;
  };
  if (count == kSparseDepth) {
    LOCKSTEP_UNROLL
    for (int k = 0; k < kSparseDepth; k += kLanes) mark_vector(k);
    return ~zeros;
  }
  for (int64_t k = 0; k < count; k += kLanes) mark_vector(k);
  return ~zeros & ((uint64_t{1} << count) - 1);
}

/// Other cores may hold a and c, and rows this far apart are not fetched by the processor itself.
HWY_INLINE void fetch_for_later_rows(const Panel& panel, int64_t row) {
  const auto later = [&](int64_t rows) { return std::min(row + rows, panel.rows - 1); };
  const float* const a = panel.a + panel.a_rows[later(6)] + panel.segments[0].a;
  for (int64_t k = 0; k < kSparseDepth; k += 16) __builtin_prefetch(a + k);
  if (panel.addend_rows != nullptr && panel.addend != panel.c) {
    for (int64_t n = 0; n < panel.columns; n += 16) claim_line(panel.c, panel.c_rows[later(3)] + n);
  }
  if (panel.ahead == nullptr) return;
  constexpr int64_t kLines = ceil_div(kSparseWidth * sizeof(float), kCacheLine);
  Lookahead::Cursor cursor = Lookahead::take(panel.ahead, kLines, panel.b);
  for (int64_t line = 0; line < kLines; ++line) cursor.fetch();
}

template <int kVectors>
HWY_NOINLINE void multiply_sparse_rows(const Panel& given) {
  const Panel panel = given;
  const int64_t* const addend_rows =
      panel.addend_rows != nullptr ? panel.addend_rows : panel.c_rows;
  const Segment segment = panel.segments[0];
  const float* const b = panel.b + segment.b;
  const auto row_of_a = [&](int64_t row) { return panel.a + panel.a_rows[row] + segment.a; };
  const auto each = [&](const auto& action) LOCKSTEP_INLINE_LAMBDA {
    LOCKSTEP_UNROLL
    for (int v = 0; v < kVectors; ++v) action(v, v * kLanes);
  };
  uint64_t next_marks = mark_nonzero(row_of_a(0), segment.depth);
  for (int64_t row = 0; row < panel.rows; ++row) {
    uint64_t marks = next_marks;
    if (row + 1 < panel.rows) next_marks = mark_nonzero(row_of_a(row + 1), segment.depth);

    fetch_for_later_rows(panel, row);

    const int64_t place = panel.c_rows[row];
    std::array<Floats, kVectors> sums;
    LOCKSTEP_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[v] = splat(0);
    if (panel.bias != nullptr)
      each([&](int v, int64_t n) LOCKSTEP_INLINE_LAMBDA { sums[v] = load(panel.bias + n); });
    if (panel.addend != nullptr) {
      const float* const addend = panel.addend + addend_rows[row];
      each([&](int v, int64_t n)
               LOCKSTEP_INLINE_LAMBDA { sums[v] = hn::Add(sums[v], load(addend + n)); });
    }
    for (const float* const a = row_of_a(row); marks != 0; marks &= marks - 1) {
      const uint64_t k = hwy::Num0BitsBelowLS1Bit_Nonzero64(marks);
      const Floats factor = splat(a[k]);
      const float* const right = b + k * kSparseWidth;
      LOCKSTEP_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[v] = hn::MulAdd(factor, load(right + v * kLanes), sums[v]);
    }
    if (panel.relu)
      each([&](int v, int64_t /*n*/) LOCKSTEP_INLINE_LAMBDA { sums[v] = rectify(sums[v]); });
    each([&](int v, int64_t n) LOCKSTEP_INLINE_LAMBDA {
      store_up_to(v + 1 < kVectors ? kLanes : panel.columns - n, sums[v], panel.c + place + n);
    });
  }
}

template <int kVectors = kSparseVectors>
void multiply_sparse(const Panel& panel) {
  if constexpr (kVectors > 1) {
    if (panel.columns <= (kVectors - 1) * kLanes) return multiply_sparse<kVectors - 1>(panel);
  }
  multiply_sparse_rows<kVectors>(panel);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
