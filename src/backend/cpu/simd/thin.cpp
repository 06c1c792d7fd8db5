#include "backend/cpu/simd/thin.h"

#include "backend/cpu/simd/lookahead.h"
#include "backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/thin.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/bfloat16-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

template <class T, bool kRounds>
struct ThinOperand {
  using Element = T;
  static HWY_INLINE Floats at(const T* from) { return kRounds ? load_rounded(from) : load(from); }
};

/// Adds `steps` rows of b, from `first` on, to so many rows of the sums.
template <class B, int kRows>
HWY_NOINLINE void add_scaled_rows(const ThinProduct& p, int64_t row, int64_t first, int64_t steps) {
  const int64_t b_step = p.b_step;
  const int64_t depth = p.depth;
  const int64_t ahead = std::min(steps, depth - first - steps) * b_step;
  const float* const a = p.a + row * depth + first;
  for (int64_t n = 0; n < p.columns; n += kLanes) {
    float* const sums = p.sums + row * p.sums_step + n;
    std::array<Floats, kRows> held;
    LOCKSTEP_UNROLL
    for (int m = 0; m < kRows; ++m) held[m] = first > 0 ? load(sums + m * p.sums_step) : splat(0);
    const auto* b = static_cast<const typename B::Element*>(p.b) + first * b_step + n;
    for (int64_t k = 0; k < steps; ++k, b += b_step) {
      __builtin_prefetch(b + ahead, 0, 2);
      const Floats right = B::at(b);
      LOCKSTEP_UNROLL
      for (int m = 0; m < kRows; ++m) held[m] = hn::MulAdd(splat(a[m * depth + k]), right, held[m]);
    }
    LOCKSTEP_UNROLL
    for (int m = 0; m < kRows; ++m) store(held[m], sums + m * p.sums_step);
  }
}

/// The dot products of so many rows of a with `count` rows of b, from `first` on.
template <class B, int kRows>
HWY_NOINLINE void add_dot_products(const ThinProduct& p, int64_t row, int64_t first,
                                   int64_t count) {
  // The sums take half the registers.
  constexpr int kColumns = std::min(kRegisters / 2 / kRows, 4);
  const int64_t depth = p.depth;
  const float* const a = p.a + row * depth;
  const int64_t ahead = std::min(count, p.columns - first - count) * p.b_step;
  for (int64_t n = first; n < first + count; n += kColumns) {
    std::array<const typename B::Element*, kColumns> b;
    std::array<std::array<Floats, kColumns>, kRows> held;
    LOCKSTEP_UNROLL
    for (int j = 0; j < kColumns; ++j) {
      b[j] =
          static_cast<const typename B::Element*>(p.b) + std::min(n + j, p.columns - 1) * p.b_step;
      LOCKSTEP_UNROLL
      for (int m = 0; m < kRows; ++m) held[m][j] = splat(0);
    }
    const auto add = [&](int64_t k, const auto& kept) LOCKSTEP_INLINE_LAMBDA {
      std::array<Floats, kColumns> right;
      LOCKSTEP_UNROLL
      for (int j = 0; j < kColumns; ++j) {
        __builtin_prefetch(b[j] + ahead + k, 0, 2);
        right[j] = kept(B::at(b[j] + k));
      }
      LOCKSTEP_UNROLL
      for (int m = 0; m < kRows; ++m) {
        const Floats left = kept(load(a + m * depth + k));
        LOCKSTEP_UNROLL
        for (int j = 0; j < kColumns; ++j) held[m][j] = hn::MulAdd(left, right[j], held[m][j]);
      }
    };
    int64_t k = 0;
    for (; k + kLanes <= depth; k += kLanes)
      add(k, [](Floats x) LOCKSTEP_INLINE_LAMBDA { return x; });
    if (k < depth) {
      add(k, [&](Floats x) LOCKSTEP_INLINE_LAMBDA {
        return hn::IfThenElseZero(hn::FirstN(kFloats, depth - k), x);
      });
    }
    LOCKSTEP_UNROLL
    for (int m = 0; m < kRows; ++m) {
      LOCKSTEP_UNROLL
      for (int j = 0; j < kColumns; ++j)
        p.sums[(row + m) * p.sums_step + n + j] = hn::GetLane(hn::SumOfLanes(kFloats, held[m][j]));
    }
  }
}

/// A few rows of b at a time, while the next are fetched. Rows of a go in powers of two.
template <class B, bool kTransposed>
void multiply_thin(const ThinProduct& p) {
  // More rows of b save passes over the sums, and fewer come faster from memory.
  const int64_t rows_of_b = kTransposed || p.rows > 2 ? 8 : 4;
  constexpr std::array kFunctions = kTransposed
                                        ? std::array{add_dot_products<B, 1>, add_dot_products<B, 2>,
                                                     add_dot_products<B, 4>, add_dot_products<B, 8>}
                                        : std::array{add_scaled_rows<B, 1>, add_scaled_rows<B, 2>,
                                                     add_scaled_rows<B, 4>, add_scaled_rows<B, 8>};
  static_assert(kMostThinRows < 1 << kFunctions.size());
  const int64_t stored_rows = kTransposed ? p.columns : p.depth;
  for (int64_t first = 0; first < stored_rows; first += rows_of_b) {
    for (int bit = 0; bit < count_of(kFunctions); ++bit) {
      if ((p.rows >> bit & 1) != 0)
        kFunctions[bit](p, p.rows & ((1 << bit) - 1), first,
                        std::min(rows_of_b, stored_rows - first));
    }
  }
}

template <class T, bool kRounds>
ThinFunction thin_function_for(bool transposed) {
  using B = ThinOperand<T, kRounds>;
  return transposed ? multiply_thin<B, true> : multiply_thin<B, false>;
}

ThinFunction find_thin_function(DType stored, bool rounds, bool transposed) {
  if (stored == DType::BFloat16) return thin_function_for<uint16_t, false>(transposed);
  return rounds ? thin_function_for<float, true>(transposed)
                : thin_function_for<float, false>(transposed);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(find_thin_function);

ThinFunction thin_function(DType stored, bool rounds, bool transposed) {
  return HWY_DYNAMIC_DISPATCH(find_thin_function)(stored, rounds, transposed);
}

}  // namespace lockstep::cpu
#endif
