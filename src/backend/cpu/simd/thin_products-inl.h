// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_THIN_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_THIN_PRODUCTS_INL_H
#undef LOCKSTEP_SIMD_THIN_PRODUCTS_INL_H
#else
#define LOCKSTEP_SIMD_THIN_PRODUCTS_INL_H
#endif

#include "backend/cpu/simd/lanes-inl.h"

// Products with a side of one, which would leave most of a register tile empty.
HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

/// The summed axis fills the lanes, for four rows at a time.
inline void multiply_by_vector(const float* a, int64_t rows, int64_t depth, const float* b,
                               float bias, float* c) {
  const int64_t whole = depth / kLanes * kLanes;
  const auto in_tail = hn::FirstN(kFloats, depth - whole);
  const Floats tail = hn::IfThenElseZero(in_tail, load(b + whole));
  for (int64_t row = 0; row < rows; row += 4) {
    std::array<const float*, 4> left;
    std::array<Floats, 4> sums;
    LOCKSTEP_UNROLL
    for (int m = 0; m < 4; ++m) {
      left[m] = a + std::min(row + m, rows - 1) * depth;
      sums[m] = hn::Mul(hn::IfThenElseZero(in_tail, load(left[m] + whole)), tail);
    }
    for (int64_t k = 0; k < whole; k += kLanes) {
      LOCKSTEP_UNROLL
      for (int m = 0; m < 4; ++m) sums[m] = hn::MulAdd(load(left[m] + k), load(b + k), sums[m]);
    }
    store_sums(sums, bias, rows - row, c + row);
  }
}

/// One row of a times a matrix. A tile of one row would have too few sums to hide their latency.
inline void multiply_row(const float* a, int64_t depth, const float* b, int64_t columns, float* c) {
  for (int64_t n = 0; n < columns; n += kLanes) {
    std::array sums = {splat(0), splat(0), splat(0), splat(0)};
    const auto add = [&](int64_t k, Floats& sum) LOCKSTEP_INLINE_LAMBDA {
      sum = hn::MulAdd(splat(a[k]), load(b + k * columns + n), sum);
    };
    int64_t k = 0;
    for (; k + 4 <= depth; k += 4) {
      LOCKSTEP_UNROLL
      for (int i = 0; i < 4; ++i) add(k + i, sums[i]);
    }
    for (; k < depth; ++k) add(k, sums[0]);
    store_up_to(columns - n, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])), c + n);
  }
}

/// A row's last vector runs into the next rows, which are written after it.
inline void multiply_outer(const float* a, int64_t rows, const float* b, int64_t columns,
                           float* c) {
  for (int64_t n = (columns - 1) / kLanes * kLanes; n >= 0; n -= kLanes) {
    const Floats right = load(b + n);
    int64_t row = 0;
    int64_t at = n;
    for (; at + kLanes <= rows * columns; ++row, at += columns)
      store(hn::Mul(splat(a[row]), right), c + at);
    for (; row < rows; ++row, at += columns)
      store_up_to(rows * columns - at, hn::Mul(splat(a[row]), right), c + at);
  }
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
