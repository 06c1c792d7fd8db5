#pragma once

#include <cstdint>

namespace lockstep::pjrt {

/// The kind of hardware that a plugin compiles for.
enum class Platform : std::uint8_t { Cpu, Cuda, Tpu, Other };

}  // namespace lockstep::pjrt
