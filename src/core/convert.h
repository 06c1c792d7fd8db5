#pragma once

#include "core/numbers.h"

namespace lockstep {

/// Converts `count` values. Throws if an integer dtype cannot hold one.
void convert_values(const std::byte* from, DType from_dtype, std::byte* to, DType to_dtype,
                    int64_t count);

/// The nearest bfloat16, ties to even.
float round_to_bfloat16(float value);

/// The dtype in which traced code sees data of `dtype`.
constexpr DType compute_dtype_of(DType dtype) {
  if (dtype == DType::Bool) return dtype;
  return is_float(dtype) ? DType::Float32 : DType::Int32;
}

}  // namespace lockstep
