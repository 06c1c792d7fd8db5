#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lockstep/array.h"
#include "lockstep/config.h"

namespace lockstep {

/// The version that this release writes. It reads every one up to it.
inline constexpr std::uint32_t kCheckpointVersion = 1;

struct CheckpointFile {
  /// By name. A value refers to an array by its index.
  Config values = Config::object();
  std::vector<Array> arrays{};
};

/// Frees each array once it is copied.
std::string encode_checkpoint(CheckpointFile file);
/// Throws unless the bytes are a whole checkpoint, of whatever version.
void verify_checkpoint(std::string_view bytes);
/// For bytes that were verified.
CheckpointFile decode_checkpoint(std::string_view bytes);

}  // namespace lockstep
