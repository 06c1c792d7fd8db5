#pragma once

#include "core/numbers.h"

namespace lockstep {

constexpr bool is_integer(DType dtype) { return dtype >= DType::Int8 && dtype <= DType::UInt64; }

constexpr bool is_unsigned(DType dtype) {
  using enum DType;
  return dtype == UInt8 || dtype == UInt16 || dtype == UInt32 || dtype == UInt64;
}

constexpr bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }

/// The dtype that two operands meet in.
DType promote(DType a, DType b);

/// The dtype that long sums are kept in: 32 bits at least.
constexpr DType accumulator_of(DType dtype) {
  if (is_half(dtype)) return DType::Float32;
  return dtype < DType::Int32 ? DType::Int32 : dtype;
}

/// Whether an integer dtype has this whole number.
bool holds(DType dtype, double number);
/// A scalar that is no larger than any value of the dtype.
Array lowest_of(DType dtype);

/// For code that was given an array of texts, and needs numbers.
[[noreturn]] void refuse_text();

/// Calls `action` with a value of the C++ type that stores `dtype`. Halves are their bits.
template <class Action>
void with_storage_type(DType dtype, const Action& action) {
  switch (dtype) {
    case DType::Int8: return action(std::int8_t{});
    case DType::Bool:
    case DType::UInt8: return action(std::uint8_t{});
    case DType::Int16: return action(std::int16_t{});
    case DType::Float16:
    case DType::BFloat16:
    case DType::UInt16: return action(std::uint16_t{});
    case DType::Int32: return action(int32_t{});
    case DType::UInt32: return action(uint32_t{});
    case DType::Int64: return action(int64_t{});
    case DType::UInt64: return action(uint64_t{});
    case DType::Float32: return action(float{});
    case DType::Float64: return action(double{});
    case DType::String: refuse_text();
  }
}

/// The same for code that only moves elements: an unsigned integer of their width.
template <class Action>
void with_width_of(DType dtype, const Action& action) {
  switch (size_of(dtype)) {
    case 1: return action(std::uint8_t{});
    case 2: return action(std::uint16_t{});
    case 4: return action(uint32_t{});
    default: return action(uint64_t{});
  }
}

}  // namespace lockstep
