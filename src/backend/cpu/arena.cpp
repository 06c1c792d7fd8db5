#include "backend/cpu/arena.h"

#include "backend/cpu/simd/vector_ops.h"

namespace lockstep::cpu {

// On whole huge pages, so that what fits the L2 cache is also spread evenly over its sets.
void WorkingMemory::reserve(int64_t floats) {
  constexpr int64_t kHugePage = (2 << 20) / sizeof(float);
  if (floats <= size_) return;
  const bool is_large = floats > kHugePage / 8;
  block_ = {};
  size_ = -1;
  block_ = Array::uninitialized({is_large ? round_up(floats, kHugePage) + kHugePage : floats});
  data_ = block_.data<float>();
  if (is_large) data_ += -(reinterpret_cast<std::uintptr_t>(data_) / sizeof(float)) % kHugePage;
  size_ = floats;
}

// Largest first, each in the lowest gap that fits.
int64_t assign_offsets(std::vector<Lifetime>& blocks) {
  std::vector<Lifetime*> by_size;
  for (Lifetime& block : blocks) {
    block.size = round_up(block.size, kWidestVector);
    by_size.push_back(&block);
  }
  std::stable_sort(by_size.begin(), by_size.end(),
                   [](const Lifetime* a, const Lifetime* b) { return a->size > b->size; });

  int64_t total = 0;
  std::vector<const Lifetime*> by_offset;
  for (Lifetime* block : by_size) {
    block->offset = 0;
    for (const Lifetime* other : by_offset) {
      if (other->last < block->first || other->first > block->last) continue;
      if (other->offset >= block->offset + block->size) break;
      block->offset = std::max(block->offset, other->offset + other->size);
    }
    total = std::max(total, block->offset + block->size);
    const auto after = std::upper_bound(
        by_offset.begin(), by_offset.end(), block,
        [](const Lifetime* a, const Lifetime* b) { return a->offset < b->offset; });
    by_offset.insert(after, block);
  }
  return total;
}

std::map<std::string, int64_t> sizes_at_peak(const std::vector<Lifetime>& blocks) {
  std::map<int64_t, int64_t> changes;
  for (const Lifetime& block : blocks) {
    changes[block.first] += block.size;
    changes[int64_t{block.last} + 1] -= block.size;
  }
  int64_t peak = 0;
  int64_t most = 0;
  int64_t live = 0;
  for (const auto& [kernel, change] : changes) {
    live += change;
    if (live > most) std::tie(most, peak) = std::pair(live, kernel);
  }
  std::map<std::string, int64_t> sizes;
  for (const Lifetime& block : blocks) {
    if (block.size > 0 && block.first <= peak && peak <= block.last)
      sizes[block.layer] += block.size;
  }
  return sizes;
}

}  // namespace lockstep::cpu
