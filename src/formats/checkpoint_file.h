#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/joined_file.h"
#include "lockstep/config.h"

namespace lockstep {

/// The version that this release writes. It reads every one up to it.
inline constexpr std::uint32_t kCheckpointVersion = 1;

struct CheckpointFile {
  /// By name. A value refers to an array by its index.
  Config values = Config::object();
  std::vector<LazyArray> arrays{};
};

/// Loads each array once now, for the checksum, and again when the result is read.
SharedFile encode_checkpoint(const CheckpointFile& file);
/// Nothing if the bytes are a whole checkpoint, of whatever version.
std::optional<std::string> checkpoint_damage(const RandomFile& bytes);
/// For bytes without damage. The arrays stay in them until they are loaded.
CheckpointFile decode_checkpoint(const SharedFile& bytes);

}  // namespace lockstep
