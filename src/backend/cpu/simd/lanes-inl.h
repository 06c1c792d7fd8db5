// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_LANES_INL_H
#undef LOCKSTEP_SIMD_LANES_INL_H
#else
#define LOCKSTEP_SIMD_LANES_INL_H
#endif

#include "backend/cpu/simd/math-inl.h"

// Moves between the lanes of vectors. They keep within blocks of four lanes where they can, since
// crossing those costs more.
HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
inline constexpr hn::FixedTag<float, 4> kFour;
using Four = hn::Vec<hn::FixedTag<float, 4>>;

/// In each block of four lanes, lane j of vector i becomes lane i of vector j.
HWY_INLINE std::array<Floats, 4> transpose_blocks(const std::array<Floats, 4>& rows) {
  const Floats even_low = hn::InterleaveLower(kFloats, rows[0], rows[2]);
  const Floats even_high = hn::InterleaveUpper(kFloats, rows[0], rows[2]);
  const Floats odd_low = hn::InterleaveLower(kFloats, rows[1], rows[3]);
  const Floats odd_high = hn::InterleaveUpper(kFloats, rows[1], rows[3]);
  return {hn::InterleaveLower(kFloats, even_low, odd_low),
          hn::InterleaveUpper(kFloats, even_low, odd_low),
          hn::InterleaveLower(kFloats, even_high, odd_high),
          hn::InterleaveUpper(kFloats, even_high, odd_high)};
}

/// A vector whose block i comes from `place(i)`.
template <int kCount = kLanes, int kFirst = 0, class Place>
HWY_INLINE auto gather_blocks(const Place& place) {
  const hn::FixedTag<float, kCount> tag;
  if constexpr (kCount == 4) {
    return hn::LoadU(tag, place(kFirst));
  } else {
    return hn::Combine(tag, gather_blocks<kCount / 2, kFirst + kCount / 8>(place),
                       gather_blocks<kCount / 2, kFirst>(place));
  }
}

HWY_INLINE Floats load_blocks(const float* from, int64_t step) {
  return gather_blocks([&](int i) LOCKSTEP_INLINE_LAMBDA { return from + i * step; });
}

/// Element (i, j) of kLanes rows and 4 columns goes to `to[j * to_step + i]`.
HWY_INLINE void transpose_strip(const float* from, int64_t step, float* to, int64_t to_step) {
  const std::array<Floats, 4> columns = transpose_blocks(
      {load_blocks(from, 4 * step), load_blocks(from + step, 4 * step),
       load_blocks(from + 2 * step, 4 * step), load_blocks(from + 3 * step, 4 * step)});
  LOCKSTEP_UNROLL
  for (int j = 0; j < 4; ++j) store(columns[j], to + j * to_step);
}

/// Block i of a vector goes to `to + i * step`.
template <class Vector>
HWY_INLINE void store_blocks(Vector blocks, float* to, int64_t step) {
  if constexpr (sizeof(Vector) == sizeof(Four)) {
    hn::StoreU(blocks, kFour, to);
  } else {
    store_blocks(hn::LowerHalf(blocks), to, step);
    store_blocks(hn::UpperHalf(hn::Half<hn::DFromV<Vector>>(), blocks),
                 to + int64_t{sizeof(Vector) / sizeof(Four) / 2} * step, step);
  }
}

/// Element (i, j) of 4 rows and kLanes columns goes to `to[j * to_step + i]`.
HWY_INLINE void transpose_flat_strip(const float* from, int64_t step, float* to, int64_t to_step) {
  const std::array<Floats, 4> columns = transpose_blocks(
      {load(from), load(from + step), load(from + 2 * step), load(from + 3 * step)});
  LOCKSTEP_UNROLL
  for (int j = 0; j < 4; ++j) store_blocks(columns[j], to + j * to_step, 4 * to_step);
}

#endif

/// Element (i, j) of a matrix goes to `to[j * to_step + i]`.
HWY_INLINE void transpose_matrix(const float* from, int64_t step, int64_t rows, int64_t columns,
                                 float* to, int64_t to_step) {
#if HWY_TARGET != HWY_SCALAR
  if (rows >= kLanes && columns >= 4) {
    // A cache line of each row at a time. The last strips overlap those before them.
    for (int64_t line = 0; line < columns; line += 16) {
      for (int64_t next_row = 0; next_row < rows; next_row += kLanes) {
        const int64_t i = std::min(next_row, rows - kLanes);
        for (int64_t next = line; next < std::min(line + 16, columns); next += 4) {
          const int64_t j = std::min(next, columns - 4);
          transpose_strip(from + i * step + j, step, to + j * to_step + i, to_step);
        }
      }
    }
    return;
  }
  if (rows >= 4 && columns >= kLanes) {
    for (int64_t next = 0; next < columns; next += kLanes) {
      const int64_t j = std::min(next, columns - kLanes);
      for (int64_t next_row = 0; next_row < rows; next_row += 4) {
        const int64_t i = std::min(next_row, rows - 4);
        transpose_flat_strip(from + i * step + j, step, to + j * to_step + i, to_step);
      }
    }
    return;
  }
#endif
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) to[j * to_step + i] = from[i * step + j];
  }
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
