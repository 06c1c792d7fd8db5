// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_NARROW_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_NARROW_BLOCK_INL_H
#undef LOCKSTEP_SIMD_NARROW_BLOCK_INL_H
#else
#define LOCKSTEP_SIMD_NARROW_BLOCK_INL_H
#endif

#include <utility>

#include "backend/cpu/simd/lanes-inl.h"
#include "backend/cpu/simd/narrow_lstm.h"

// How a narrow LSTM lays out a block of rows.
HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
#if HWY_TARGET != HWY_SCALAR

// A column holds one value for each row of a block. Narrow vectors come in pairs, so that a weight
// is loaded once for two products.
constexpr int kParts = kLanes == 16 ? 1 : 2;
constexpr int64_t kBlockRows = kParts * kLanes;

/// Spreads a matrix of `count` columns, with zeros for the rows that the block lacks. Null stands
/// for zeros.
inline HWY_NOINLINE void rows_to_columns(const float* from, int64_t rows, int64_t count,
                                         float* to) {
  if (rows == kBlockRows && from != nullptr && count >= 4) {
    // The general loops would cost as much as the moves. The last strips overlap those before.
    for (int64_t next = 0; next < count; next += 4) {
      const int64_t j = std::min(next, count - 4);
      LOCKSTEP_UNROLL
      for (int i = 0; i < kBlockRows; i += kLanes)
        transpose_strip(from + i * count + j, count, to + j * kBlockRows + i, kBlockRows);
    }
    return;
  }
  if (rows < kBlockRows || from == nullptr) std::fill_n(to, count * kBlockRows, 0.0F);
  if (from != nullptr) transpose_matrix(from, count, rows, count, to, kBlockRows);
}

inline HWY_NOINLINE void transpose_out(const float* from, int64_t rows, int64_t count, float* to,
                                       int64_t row_step) {
  transpose_matrix(from, kBlockRows, count, rows, to, row_step);
}

HWY_INLINE void columns_to_rows(const float* from, int64_t rows, int64_t count, float* to) {
  if (to != nullptr) transpose_out(from, rows, count, to, count);
}

HWY_INLINE bool is_all_zero(const float* columns, int64_t count) {
  Floats bits = splat(0);
  for (int64_t i = 0; i < count * kBlockRows; i += kLanes) bits = hn::Or(bits, load(columns + i));
  return hn::AllTrue(kInts, hn::Eq(hn::BitCast(kInts, bits), hn::Zero(kInts)));
}

/// Hands out a thread's scratch, and starts with the block's inputs in it.
struct NarrowScratch {
  HWY_INLINE NarrowScratch(const NarrowLstm& given, float* memory)
      : block(given),
        free(memory),
        x(take(block.time * block.features)),
        mask(take(block.time)),
        h(take(block.units)),
        c(take(block.units)),
        h_before(whole_columns_for(block.h_before, block.time * block.units)),
        c_before(whole_columns_for(block.c_before, block.time * block.units)),
        gates(whole_columns_for(block.gates, 4 * block.time * block.units)) {
    rows_to_columns(block.x, block.rows, block.time * block.features, x);
    if (block.mask != nullptr)
      rows_to_columns(reinterpret_cast<const float*>(block.mask), block.rows, block.time, mask);
  }

  HWY_INLINE float* take(int64_t columns) {
    return std::exchange(free, free + columns * kBlockRows);
  }
  HWY_INLINE float* whole_columns_for(float* saved, int64_t columns) {
    return block.rows == kBlockRows ? saved : take(columns);
  }

  /// In a short block, calls `action(saved column, its place here)` for each.
  template <class Action>
  HWY_INLINE void for_short_columns(const Action& action) const {
    for (int64_t i = 0; block.rows < kBlockRows && i < 4 * block.time * block.units; ++i) {
      action(block.gates + i * block.rows, gates + i * kBlockRows);
      if (i >= block.time * block.units) continue;
      action(block.h_before + i * block.rows, h_before + i * kBlockRows);
      action(block.c_before + i * block.rows, c_before + i * kBlockRows);
    }
  }

  /// The lanes of a state's vector `at` whose mask lets step `t` count.
  HWY_INLINE auto active(int64_t t, int64_t at) const {
    const Floats flags = load(mask + t * kBlockRows + at % kBlockRows);
    return hn::RebindMask(kFloats, hn::Ne(hn::BitCast(kInts, flags), hn::Zero(kInts)));
  }

  const NarrowLstm block;
  float* free;
  float* x;
  float* mask;
  float* h;
  float* c;
  float* h_before;
  float* c_before;
  float* gates;
};

#endif
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
