#include "data/order.h"

#include <bit>

#include "core/fail.h"
#include "core/random.h"

namespace lockstep {

// Short orders are Fisher and Yates's, since a cipher on few bits favours some of them.
Permutation::Permutation(int64_t count, uint64_t key) : count_(count), key_(key) {
  constexpr int64_t kLongestList = 1 << 18;
  if (count > kLongestList) return;
  listed_.resize(count);
  RandomBlock bits{};
  for (uint32_t i = 0; i < count; ++i) {
    if (i % bits.size() == 0) fill_random_bits(key, i, bits);
    const auto place = static_cast<uint32_t>(static_cast<double>(bits[i % bits.size()] >> 11U) *
                                             0x1p-53 * (i + 1));
    listed_[i] = listed_[place];
    listed_[place] = i;
  }
}

// A Feistel network permutes the numbers of as many bits, and runs again until one is in range.
int64_t Permutation::enciphered(int64_t index) const {
  constexpr uint64_t kRounds = 6;
  const auto bits = static_cast<unsigned>(std::bit_width(count_ - 1));
  auto value = static_cast<uint64_t>(index);
  do {
    unsigned low_bits = bits / 2;
    for (uint64_t round = 0; round < kRounds; ++round, low_bits = bits - low_bits) {
      const uint64_t low = value & ((uint64_t{1} << low_bits) - 1);
      uint64_t noise = ((low * kRounds + round) ^ key_) * 0x9e3779b97f4a7c15U;
      noise = (noise ^ (noise >> 32U)) * 0xd6e8feb86659fd93U;
      const unsigned high_bits = bits - low_bits;
      value = (low << high_bits) | ((value >> low_bits) ^ (noise >> (64 - high_bits)));
    }
  } while (value >= count_);
  return static_cast<int64_t>(value);
}

ShuffleKey::ShuffleKey(const ShuffleOptions& options)
    : options_(options), key_(make_key(options.seed)) {}

uint64_t ShuffleKey::of(const Pass& pass) const {
  return random_bits(key_, options_.reshuffle_each_iteration ? pass.number : 0);
}

void ShuffleKey::describe(Recipe& recipe, const std::string& stage,
                          const std::string& detail) const {
  recipe.add(stage, detail + (options_.seed ? text(", seed {}", *options_.seed) : "") +
                        (options_.reshuffle_each_iteration ? "" : ", the same each pass"));
  if (!options_.seed) recipe.drawn_keys.push_back(&key_);
}

}  // namespace lockstep
