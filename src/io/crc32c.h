#pragma once

#include <cstdint>
#include <string_view>

namespace lockstep {

/// CRC-32C (Castagnoli). To continue a checksum, pass that of the bytes before as `seed`.
std::uint32_t crc32c(std::string_view bytes, std::uint32_t seed = 0);

}  // namespace lockstep
