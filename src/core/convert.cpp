#include "core/convert.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "core/fail.h"

namespace lockstep {
namespace {

float from_float16(std::uint16_t bits) {
  const int exponent = (bits >> 10U) & 31;
  const auto fraction = static_cast<float>(bits & 1023U);
  float magnitude =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

std::uint16_t to_float16(double value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const double magnitude = std::abs(value);
  if (std::isnan(value)) return 0x7e00;
  if (magnitude >= 65520) return sign | 0x7c00;
  const int exponent = std::max(std::ilogb(magnitude), -14);
  const auto units = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return sign | ((exponent + 14) * 1024 + units);
}

template <class Wide>
void widen(const std::byte* from, DType dtype, Wide* to, int64_t count) {
  const auto* halves = reinterpret_cast<const std::uint16_t*>(from);
  if (dtype == DType::Float16) {
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<Wide>(from_float16(halves[i]));
  } else if (dtype == DType::BFloat16) {
    for (int64_t i = 0; i < count; ++i)
      to[i] = static_cast<Wide>(std::bit_cast<float>(uint32_t{halves[i]} << 16U));
  } else {
    with_storage_type(dtype, [&]<class T>(T) {
      const auto* values = reinterpret_cast<const T*>(from);
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number.
      for (int64_t i = 0; i < count; ++i) to[i] = static_cast<Wide>(values[i]);
    });
  }
}

template <class T, class Number>
[[noreturn]] void refuse_value(Number value, DType dtype) {
  fail("the value {} does not fit {}, whose range is {} to {}", value, dtype,
       +std::numeric_limits<T>::lowest(), +std::numeric_limits<T>::max());
}

void narrow(const double* from, std::byte* to, DType dtype, int64_t count, bool saturates) {
  auto* halves = reinterpret_cast<std::uint16_t*>(to);
  if (dtype == DType::Bool) {
    for (int64_t i = 0; i < count; ++i) to[i] = from[i] != 0 ? std::byte{1} : std::byte{0};
  } else if (dtype == DType::Float16) {
    for (int64_t i = 0; i < count; ++i) halves[i] = to_float16(from[i]);
  } else if (dtype == DType::BFloat16) {
    for (int64_t i = 0; i < count; ++i) {
      halves[i] = std::bit_cast<uint32_t>(round_to_bfloat16(static_cast<float>(from[i]))) >> 16U;
    }
  } else {
    with_storage_type(dtype, [&]<class T>(T) {
      using Limits = std::numeric_limits<T>;
      for (int64_t i = 0; i < count; ++i) {
        const bool fits = from[i] >= static_cast<double>(Limits::lowest()) &&
                          from[i] < static_cast<double>(Limits::max()) + 1;
        T& value = reinterpret_cast<T*>(to)[i];
        if (fits || !Limits::is_integer) {
          value = static_cast<T>(from[i]);
        } else if (saturates) {
          value = from[i] > 0 ? Limits::max() : from[i] < 0 ? Limits::lowest() : 0;
        } else {
          refuse_value<T>(from[i], dtype);
        }
      }
    });
  }
}

/// Between int64 and uint64, where a double would lose digits.
template <class From, class To>
void change_sign(const std::byte* from, std::byte* to, DType to_dtype, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const From value = reinterpret_cast<const From*>(from)[i];
    if (!std::in_range<To>(value)) refuse_value<To>(value, to_dtype);
    reinterpret_cast<To*>(to)[i] = static_cast<To>(value);
  }
}

}  // namespace

void load_values(const std::byte* from, DType dtype, double* to, int64_t count) {
  widen(from, dtype, to, count);
}

void load_values(const std::byte* from, DType dtype, int64_t* to, int64_t count) {
  widen(from, dtype, to, count);
}

void store_values(const double* from, std::byte* to, DType dtype, int64_t count) {
  narrow(from, to, dtype, count, /*saturates=*/true);
}

void store_values(const int64_t* from, std::byte* to, DType dtype, int64_t count) {
  with_width_of(dtype, [&]<class T>(T) {
    for (int64_t i = 0; i < count; ++i)
      reinterpret_cast<T*>(to)[i] = static_cast<T>(dtype == DType::Bool ? from[i] != 0 : from[i]);
  });
}

float round_to_bfloat16(float value) {
  if (std::isnan(value)) return NAN;
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<float>((bits + 0x7fffU + ((bits >> 16U) & 1U)) & 0xffff0000U);
}

void convert_values(const std::byte* from, DType from_dtype, std::byte* to, DType to_dtype,
                    int64_t count) {
  if (to_dtype == DType::Float32)
    return widen(from, from_dtype, reinterpret_cast<float*>(to), count);
  if (from_dtype == DType::Int64 && to_dtype == DType::UInt64)
    return change_sign<int64_t, uint64_t>(from, to, to_dtype, count);
  if (from_dtype == DType::UInt64 && to_dtype == DType::Int64)
    return change_sign<uint64_t, int64_t>(from, to, to_dtype, count);
  if (from_dtype == to_dtype && size_of(to_dtype) == 8) {
    std::copy_n(from, 8 * count, to);
    return;
  }
  constexpr int64_t kBlock = 256;
  std::array<double, kBlock> block;
  for (int64_t done = 0; done < count; done += kBlock) {
    const int64_t size = std::min(kBlock, count - done);
    widen(from + done * size_of(from_dtype), from_dtype, block.data(), size);
    narrow(block.data(), to + done * size_of(to_dtype), to_dtype, size, /*saturates=*/false);
  }
}

}  // namespace lockstep
