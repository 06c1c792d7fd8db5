#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "io/joined_file.h"
#include "lockstep/config.h"

namespace lockstep {

/// The newest version. A checkpoint that refers to no other file is still written as version 1.
inline constexpr std::uint32_t kCheckpointVersion = 2;

/// An array of a file of frozen weights, which has the same format and lies in the same folder.
struct ArrayPlace {
  std::string file;
  int index = 0;
};

struct CheckpointFile {
  /// By name. A value refers to an array by its index.
  Config values = Config::object();
  std::vector<LazyArray> arrays{};
  /// By index, the arrays whose values are not in this file.
  std::map<int, ArrayPlace> elsewhere{};

  std::set<std::string> files_referred_to() const;
  /// Lets the arrays that lie in that file load.
  void link(const std::string& name, const SharedFile& bytes);
};

/// Loads each array once now, for the checksum, and again when the result is read.
SharedFile encode_checkpoint(const CheckpointFile& file);
/// Nothing if the bytes are a whole checkpoint, of whatever version.
std::optional<std::string> checkpoint_damage(const RandomFile& bytes);
/// For bytes without damage. The arrays stay in them until they are loaded.
CheckpointFile decode_checkpoint(const SharedFile& bytes);

/// It holds the file's checksum, so that no other can pass for it.
std::string frozen_file_name(int64_t step, const RandomFile& bytes);
bool is_frozen_file_name(const std::string& name);
/// Nothing if the bytes are whole, and those that the name stands for.
std::optional<std::string> frozen_file_damage(const std::string& name, const RandomFile& bytes);

}  // namespace lockstep
