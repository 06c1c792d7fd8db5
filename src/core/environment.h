#pragma once

#include <cstdlib>
#include <string>

namespace lockstep {

/// Empty if it is not set.
inline std::string environment_value(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace lockstep
