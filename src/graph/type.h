#pragma once

#include <string>
#include <vector>

#include "core/dtypes.h"

namespace lockstep {

using Axes = std::vector<int>;

struct Type {
  DType dtype = DType::Float32;
  Shape shape{};

  bool operator==(const Type&) const = default;
};
using Types = std::vector<Type>;

std::string to_string(const Type& type);

inline int64_t byte_size(const Type& type) {
  return type.shape.elements() * static_cast<int64_t>(size_of(type.dtype));
}

}  // namespace lockstep
