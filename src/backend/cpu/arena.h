#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/numbers.h"

namespace lockstep::cpu {

/// Memory that is needed from one kernel to another, both included.
struct Lifetime {
  int64_t size = 0;
  int first = 0;
  int last = 0;
  int64_t offset = 0;
  /// That which made it.
  std::string layer{};
};

/// Gives each block an offset, such that blocks which live together never overlap. Returns the
/// size of the arena.
int64_t assign_offsets(std::vector<Lifetime>& blocks);

/// The sizes of the blocks that live when the most do, by their layers.
std::map<std::string, int64_t> sizes_at_peak(const std::vector<Lifetime>& blocks);

/// Memory that only grows, and keeps no contents when it does.
class WorkingMemory {
 public:
  void reserve(int64_t floats);
  float* data() const { return data_; }

 private:
  Array block_;
  float* data_ = nullptr;
  int64_t size_ = -1;
};

}  // namespace lockstep::cpu
