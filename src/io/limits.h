#pragma once

#include <algorithm>
#include <cstdint>

// docs/limits.md lists these, with those of each reader.
namespace lockstep {

/// The most bytes that all the compressed parts of a file may expand to, if they are held in
/// memory.
constexpr std::uint64_t most_expanded(std::uint64_t file_size) {
  return std::max<std::uint64_t>(std::uint64_t{256} << 20, 250 * file_size);
}

}  // namespace lockstep
