#include "nn/layers/categories/fingerprints.h"

#include <array>
#include <bit>
#include <cstring>

// Trained weights depend on every bit of these two functions. Both read words as little-endian.
namespace lockstep {
namespace {

using std::rotl;
using std::rotr;

constexpr std::array<uint64_t, 3> kFarmPrimes = {0xc3a5c85c97cb3127, 0xb492b66fbe98f273,
                                                 0x9ae16a3b2f90404f};

/// `size` bytes from `offset`, which counts from the end if it is negative.
uint64_t word_at(std::string_view bytes, int64_t offset, size_t size = 8) {
  uint64_t word = 0;
  if (size > 0)
    std::memcpy(&word, bytes.data() + (offset < 0 ? bytes.size() + offset : offset), size);
  return word;
}

uint64_t fold_high_bits(uint64_t word) { return word ^ (word >> 47U); }

uint64_t mix_words(uint64_t first, uint64_t second, uint64_t factor) {
  return fold_high_bits((second ^ fold_high_bits((first ^ second) * factor)) * factor) * factor;
}

uint64_t farm_hash_of_short(std::string_view bytes) {
  const auto [p0, p1, p2] = kFarmPrimes;
  const uint64_t size = bytes.size();
  const uint64_t factor = p2 + 2 * size;
  const auto at = [&](int64_t offset, size_t width = 8) { return word_at(bytes, offset, width); };
  if (size == 0) return p2;
  if (size < 4) {
    const uint64_t front = at(0, 1) + (at(std::ssize(bytes) / 2, 1) << 8U);
    return fold_high_bits(front * p2 ^ (size + (at(-1, 1) << 2U)) * p0) * p2;
  }
  if (size < 8) return mix_words(size + (at(0, 4) << 3U), at(-4, 4), factor);
  if (size <= 16) {
    const uint64_t head = at(0) + p2;
    return mix_words(rotr(at(-8), 37) * factor + head, (rotr(head, 25) + at(-8)) * factor, factor);
  }
  const uint64_t head = at(0) * (size <= 32 ? p1 : p2);
  const uint64_t tail = at(-8) * factor;
  const uint64_t ends = rotr(head + at(8), 43) + rotr(tail, 30) + at(-16) * p2;
  const uint64_t outer = mix_words(ends, head + rotr(at(8) + p2, 18) + tail, factor);
  if (size <= 32) return outer;
  const uint64_t inner_head = at(16) * factor;
  const uint64_t inner_tail = (ends + at(-32)) * factor;
  return mix_words(
      rotr(inner_head + at(24), 43) + rotr(inner_tail, 30) + (outer + at(-24)) * factor,
      inner_head + rotr(at(24) + head, 18) + inner_tail, factor);
}

/// The state of FarmHash over more than one block of 64 bytes.
struct FarmState {
  using Pair = std::array<uint64_t, 2>;

  static Pair mix_half(std::string_view half, uint64_t first, uint64_t second) {
    const uint64_t start = first + word_at(half, 0);
    const uint64_t sum = start + word_at(half, 8) + word_at(half, 16);
    const uint64_t last = word_at(half, 24);
    return {sum + last, rotr(second + start + last, 21) + rotr(sum, 44) + start};
  }

  void absorb(std::string_view block, uint64_t factor, uint64_t weight) {
    x = (rotr(x + y + low[0] + word_at(block, 8), 37) * factor) ^ (high[1] * weight);
    y = rotr(y + low[1] + word_at(block, 48), 42) * factor + low[0] * weight + word_at(block, 40);
    z = rotr(z + high[0], 33) * factor;
    low = mix_half(block, low[1] * factor, x + high[0]);
    high = mix_half(block.substr(32), z + high[1], y + word_at(block, 16));
    std::swap(x, z);
  }

  uint64_t x, y, z;
  Pair low{}, high{};
};

uint64_t farm_hash(std::string_view bytes) {
  constexpr size_t kBlock = 64;
  constexpr uint64_t kSeed = 81;
  constexpr uint64_t kOffset = 113;
  if (bytes.size() <= kBlock) return farm_hash_of_short(bytes);
  const auto [p0, p1, p2] = kFarmPrimes;
  const uint64_t start = kSeed * p1 + kOffset;
  FarmState state{kSeed * p2 + word_at(bytes, 0), start, fold_high_bits(start * p2 + kOffset) * p2};
  for (size_t at = 0; at + kBlock < bytes.size(); at += kBlock)
    state.absorb(bytes.substr(at), p1, 1);

  // The last block overlaps the one before.
  const uint64_t factor = p1 + 2 * (state.z % 256);
  state.high[0] += (bytes.size() - 1) % kBlock;
  state.low[0] += state.high[0];
  state.high[0] += state.low[0];
  state.absorb(bytes.substr(bytes.size() - kBlock), factor, 9);
  return mix_words(
      mix_words(state.low[0], state.high[0], factor) + fold_high_bits(state.y) * p0 + state.z,
      mix_words(state.low[1], state.high[1], factor) + state.x, factor);
}

uint64_t sip_hash(std::string_view bytes, uint64_t key0, uint64_t key1) {
  std::array<uint64_t, 4> v = {key0 ^ 0x736f6d6570736575, key1 ^ 0x646f72616e646f6d,
                               key0 ^ 0x6c7967656e657261, key1 ^ 0x7465646279746573};
  const auto step = [&](size_t sum, size_t turned, int bits) {
    v[sum] += v[turned];
    v[turned] = rotl(v[turned], bits) ^ v[sum];
  };
  const auto rounds = [&](int count) {
    for (int i = 0; i < count; ++i) {
      step(0, 1, 13);
      step(2, 3, 16);
      v[0] = rotl(v[0], 32);
      step(2, 1, 17);
      step(0, 3, 21);
      v[2] = rotl(v[2], 32);
    }
  };
  const auto absorb = [&](uint64_t word) {
    v[3] ^= word;
    rounds(2);
    v[0] ^= word;
  };
  const uint64_t size = bytes.size();
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) absorb(word_at(bytes, 0));
  absorb(word_at(bytes, 0, bytes.size()) | size << 56U);
  v[2] ^= 0xff;
  rounds(4);
  return v[0] ^ v[1] ^ v[2] ^ v[3];
}

}  // namespace

int64_t hash_to_bin(std::string_view bytes, int64_t bins, const std::vector<int64_t>& salt) {
  const uint64_t hash =
      salt.empty() ? farm_hash(bytes) : sip_hash(bytes, salt.front(), salt.back());
  return static_cast<int64_t>(hash % static_cast<uint64_t>(bins));
}

}  // namespace lockstep
