#pragma once

#include "fuzz/mutators.h"

namespace lockstep::fuzz {

struct Target {
  std::string_view name;
  /// May throw an Error, and nothing else.
  void (*read)(const std::string& bytes);
  /// May throw an Error, and then the bytes are changed blindly.
  std::string (*mutate)(const std::string& bytes, Random& random);
};

extern const Target kArrays, kModel, kVocabularies, kSafetensors, kCsv, kRecords, kCheckpoint;

}  // namespace lockstep::fuzz
