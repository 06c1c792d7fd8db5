// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_PACKING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_PACKING_INL_H
#undef LOCKSTEP_SIMD_PACKING_INL_H
#else
#define LOCKSTEP_SIMD_PACKING_INL_H
#endif

#include "backend/cpu/simd/bfloat16-inl.h"
#include "backend/cpu/simd/lanes-inl.h"
#include "backend/cpu/simd/register_tile-inl.h"

// Copies operands into the order in which the micro-kernel reads them. A `Format` gives the type of
// the `Element`s, how many steps of the depth go into a word (`kDepth`), the `words` of two rows,
// and a way to `transpose`.
HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

/// A null row counts as zeros.
template <class Format, class T = typename Format::Element>
HWY_INLINE void pack_row(const T* first, const T* second, int64_t columns, float* packed) {
  const int64_t whole = columns / kLanes * kLanes;
  for (int64_t n = 0; n < whole; n += kLanes) store(Format::words(first, second, n), packed + n);
  if (whole == columns) return;
  store(
      hn::IfThenElseZero(hn::FirstN(kFloats, columns - whole), Format::words(first, second, whole)),
      packed + whole);
}

template <class Format, class T = typename Format::Element>
void pack_transposed(const T* from, int64_t step, int64_t depth, int64_t columns, float* packed,
                     int64_t packed_step) {
  const int64_t last_vector = (columns - 1) / kLanes * kLanes;
  for (int64_t k = 0; k < ceil_div(depth, Format::kDepth) && columns % kLanes != 0; ++k)
    store(splat(0), packed + k * packed_step + last_vector);
  Format::transpose(from, step, depth, columns, packed, packed_step);
}

template <class Format>
void pack_panel(const void* source, int64_t step, bool transposed, int64_t depth, int64_t columns,
                float* packed, int64_t packed_step) {
  const auto* from = static_cast<const typename Format::Element*>(source);
  if (transposed) return pack_transposed<Format>(from, step, depth, columns, packed, packed_step);
  for (int64_t k = 0; k < depth; k += Format::kDepth, packed += packed_step) {
    pack_row<Format>(from + k * step, k + 1 < depth ? from + (k + 1) * step : nullptr, columns,
                     packed);
  }
}

template <class Format>
void pack_panels(const void* source, int64_t step, bool transposed, int64_t depth, int64_t columns,
                 float* packed, int64_t packed_step) {
  using T = typename Format::Element;
  constexpr int64_t kWidth = kMostVectors * kLanes;
  const T* const from = static_cast<const T*>(source);
  const int64_t words = ceil_div(depth, Format::kDepth);
  // A few rows at a time, so that the source is read in long stretches, which are fetched ahead.
  constexpr int64_t kRows = 8;
  const int64_t whole = transposed ? 0 : columns / kWidth * kWidth;
  for (int64_t first = 0; first < depth; first += kRows) {
    const int64_t end = std::min(first + kRows, depth);
    const int64_t ahead = std::min(kRows, depth - end) * step;
    for (int64_t n = 0; n < whole; n += kWidth) {
      float* target = packed + n * words + first / Format::kDepth * packed_step;
      for (int64_t k = first; k < end; k += Format::kDepth, target += packed_step) {
        const T* const row = from + k * step + n;
        LOCKSTEP_UNROLL
        for (int at = 0; at < kWidth; at += kCacheLine / sizeof(T)) {
          __builtin_prefetch(row + ahead + at, 0, 2);
          if (Format::kDepth > 1) __builtin_prefetch(row + step + ahead + at, 0, 2);
        }
        pack_row<Format>(row, k + 1 < depth ? row + step : nullptr, kWidth, target);
      }
    }
  }
  for (int64_t n = whole; n < columns; n += kWidth) {
    pack_panel<Format>(from + n * (transposed ? step : 1), step, transposed, depth,
                       std::min(kWidth, columns - n), packed + n * words, packed_step);
  }
}

template <class Format>
void pack_gathered(const void* source, std::span<const int64_t> rows, int64_t columns,
                   float* packed, int64_t packed_step) {
  const auto* from = static_cast<const typename Format::Element*>(source);
  const auto row = [&](size_t k) LOCKSTEP_INLINE_LAMBDA {
    return k < rows.size() && rows[k] >= 0 ? from + rows[k] : nullptr;
  };
  for (size_t k = 0; k < rows.size(); k += Format::kDepth, packed += packed_step)
    pack_row<Format>(row(k), row(k + 1), columns, packed);
}

template <class Format>
constexpr PanelOps panel_ops_of(void (*multiply)(const Panel&)) {
  return {kLanes,
          kMostVectors * kLanes,
          kStepsInRound,
          multiply,
          pack_panel<Format>,
          pack_panels<Format>,
          pack_gathered<Format>,
          Format::kDepth,
          sizeof(typename Format::Element)};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
