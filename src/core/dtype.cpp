#include <array>
#include <cmath>
#include <limits>

#include "core/dtypes.h"
#include "core/fail.h"

namespace lockstep {
namespace {

struct DTypeFacts {
  std::string_view name;
  std::size_t size;
};

// In the order of the enum.
constexpr std::array<DTypeFacts, 14> kDTypes = {{
    {"bool", 1},
    {"int8", 1},
    {"uint8", 1},
    {"int16", 2},
    {"uint16", 2},
    {"int32", 4},
    {"uint32", 4},
    {"int64", 8},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"string", sizeof(std::string)},
}};

// In the order of the enum, along both sides. An integer meets a float as that float, as in Keras.
constexpr std::array<std::array<DType, 13>, 13> kPromotions = [] {
  constexpr DType b = DType::Bool, i8 = DType::Int8, u8 = DType::UInt8, i16 = DType::Int16,
                  u16 = DType::UInt16, i32 = DType::Int32, u32 = DType::UInt32, i64 = DType::Int64,
                  u64 = DType::UInt64, f16 = DType::Float16, bf = DType::BFloat16,
                  f32 = DType::Float32, f64 = DType::Float64;
  return std::array<std::array<DType, 13>, 13>{{
      {b, i8, u8, i16, u16, i32, u32, i64, u64, f16, bf, f32, f64},
      {i8, i8, i16, i16, i32, i32, i64, i64, f64, f16, bf, f32, f64},
      {u8, i16, u8, i16, u16, i32, u32, i64, u64, f16, bf, f32, f64},
      {i16, i16, i16, i16, i32, i32, i64, i64, f64, f16, bf, f32, f64},
      {u16, i32, u16, i32, u16, i32, u32, i64, u64, f16, bf, f32, f64},
      {i32, i32, i32, i32, i32, i32, i64, i64, f64, f16, bf, f32, f64},
      {u32, i64, u32, i64, u32, i64, u32, i64, u64, f16, bf, f32, f64},
      {i64, i64, i64, i64, i64, i64, i64, i64, f64, f16, bf, f32, f64},
      {u64, f64, u64, f64, u64, f64, u64, f64, u64, f16, bf, f32, f64},
      {f16, f16, f16, f16, f16, f16, f16, f16, f16, f16, f32, f32, f64},
      {bf, bf, bf, bf, bf, bf, bf, bf, bf, f32, bf, f32, f64},
      {f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f64},
      {f64, f64, f64, f64, f64, f64, f64, f64, f64, f64, f64, f64, f64},
  }};
}();

}  // namespace

std::string to_string(DType dtype) { return std::string(kDTypes[static_cast<int>(dtype)].name); }

std::size_t size_of(DType dtype) { return kDTypes[static_cast<int>(dtype)].size; }

DType promote(DType a, DType b) {
  if (a == DType::String || b == DType::String) refuse_text();
  return kPromotions[static_cast<int>(a)][static_cast<int>(b)];
}

void refuse_text() {
  fail(
      "expected numbers, got text. Only an input of dtype string takes text, and passes it to a "
      "StringLookup, Hashing or TextVectorization");
}

bool holds(DType dtype, double number) {
  const int bits = 8 * static_cast<int>(size_of(dtype));
  const double end = std::ldexp(1.0, is_unsigned(dtype) ? bits : bits - 1);
  return number >= (is_unsigned(dtype) ? 0 : -end) && number < end;
}

Array lowest_of(DType dtype) {
  double lowest = -HUGE_VAL;
  if (!is_float(dtype))
    with_storage_type(dtype, [&]<class T>(T) { lowest = std::numeric_limits<T>::lowest(); });
  return Array::full({}, lowest, dtype);
}

DType parse_dtype(std::string_view name) {
  for (std::size_t i = 0; i < static_cast<std::size_t>(DType::String); ++i) {
    if (kDTypes[i].name == name) return static_cast<DType>(i);
  }
  fail("\"{}\" is not a numeric dtype", name);
}

}  // namespace lockstep
