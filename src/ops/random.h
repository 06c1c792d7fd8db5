#pragma once

#include "lockstep/tensor.h"

namespace lockstep {

/// Int32 random bits. Each depends on the two key words, `step` and its row-major index alone, so
/// no back end or replica count changes it. The three are int32 scalars.
Tensor random_words(const Shape& shape, const Tensor& key0, const Tensor& key1, const Tensor& step);

/// Float32 values uniform in [0, 1).
Tensor uniform_from_words(const Tensor& words);

/// Int64 values uniform in [0, 2^63).
Tensor wide_from_words(const Tensor& high, const Tensor& low);

/// Float32 values of Gumbel's distribution. They come from a table and integer arithmetic, so that
/// no device's logarithm changes a bit of them.
Tensor gumbel_from_words(const Tensor& words);

}  // namespace lockstep
