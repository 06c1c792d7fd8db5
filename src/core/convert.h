#pragma once

#include "core/dtypes.h"

namespace lockstep {

/// Converts `count` values. Throws if an integer dtype cannot hold one.
void convert_values(const std::byte* from, DType from_dtype, std::byte* to, DType to_dtype,
                    int64_t count);

// Plain code computes in double or in int64, which holds the bits of a uint64.
void load_values(const std::byte* from, DType dtype, double* to, int64_t count);
void load_values(const std::byte* from, DType dtype, int64_t* to, int64_t count);
/// As a cast in a program does: floats round, and an integer dtype takes its nearest value, or 0
/// for a NaN.
void store_values(const double* from, std::byte* to, DType dtype, int64_t count);
/// Keeps the low bits. `dtype` is no float.
void store_values(const int64_t* from, std::byte* to, DType dtype, int64_t count);

/// The nearest bfloat16, ties to even.
float round_to_bfloat16(float value);

/// The dtype in which a model sees data of `dtype`.
constexpr DType compute_dtype_of(DType dtype) {
  if (dtype == DType::Bool) return dtype;
  return is_float(dtype) ? DType::Float32 : DType::Int32;
}

}  // namespace lockstep
