#pragma once

#include "data/source.h"

namespace lockstep {

/// A random order of the numbers below `count`, in memory that does not grow with it.
class Permutation {
 public:
  Permutation(int64_t count, uint64_t key);
  int64_t operator[](int64_t index) const {
    return listed_.empty() ? enciphered(index) : listed_[index];
  }

 private:
  int64_t enciphered(int64_t index) const;

  uint64_t count_;
  uint64_t key_;
  std::vector<uint32_t> listed_;
};

/// The randomness of a stage that shuffles.
class ShuffleKey {
 public:
  explicit ShuffleKey(const ShuffleOptions& options);

  uint64_t of(const Pass& pass) const;
  void describe(Recipe& recipe, const std::string& stage, const std::string& detail = {}) const;

 private:
  ShuffleOptions options_;
  mutable std::atomic<uint64_t> key_;
};

}  // namespace lockstep
