#pragma once

#include <cstdint>

#include "lockstep/array.h"

namespace lockstep {

/// Seeds everything made from now on that has no seed of its own: initial weights, dropout and
/// shuffling. Without a call the seed is 0, so a program gives the same result each run.
void set_random_seed(std::int64_t seed);

/// Values uniform in [0, 1). They depend on `seed` and their position alone.
Array random_uniform(const Shape& shape, std::int64_t seed, DType dtype = DType::Float32);
/// Standard normal values. They depend on `seed` and their position alone.
Array random_normal(const Shape& shape, std::int64_t seed, DType dtype = DType::Float32);

}  // namespace lockstep
