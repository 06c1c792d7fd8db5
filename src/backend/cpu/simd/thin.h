#pragma once

#include "core/numbers.h"

// Products of a few rows with a large matrix, which is read once, in place and in order.
namespace lockstep::cpu {

inline constexpr int64_t kMostThinRows = 8;

/// sums[m * sums_step + n] = sum over k of a[m * depth + k] * b(k, n)
struct ThinProduct {
  const float* a;
  const void* b;
  /// Between the rows of b as it is stored.
  int64_t b_step;
  int64_t rows, depth, columns;
  /// Its rows are padded to whole vectors.
  float* sums;
  int64_t sums_step;
};

using ThinFunction = void (*)(const ThinProduct& product);

/// For a b that is `stored` as float32 or bfloat16. If it `rounds`, b counts as bfloat16.
ThinFunction thin_function(DType stored, bool rounds, bool transposed);

}  // namespace lockstep::cpu
