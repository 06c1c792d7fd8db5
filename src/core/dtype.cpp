#include <array>

#include "core/fail.h"

namespace lockstep {
namespace {

struct DTypeFacts {
  std::string_view name;
  std::size_t size;
};

// In the order of the enum.
constexpr std::array<DTypeFacts, 13> kDTypes = {{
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
}};

}  // namespace

std::string to_string(DType dtype) { return std::string(kDTypes[static_cast<int>(dtype)].name); }

std::size_t size_of(DType dtype) { return kDTypes[static_cast<int>(dtype)].size; }

DType parse_dtype(std::string_view name) {
  for (std::size_t i = 0; i < kDTypes.size(); ++i) {
    if (kDTypes[i].name == name) return static_cast<DType>(i);
  }
  fail("\"{}\" is not a numeric dtype", name);
}

}  // namespace lockstep
