#include "core/random.h"

#include <atomic>
#include <bit>
#include <cmath>
#include <numbers>

#include "core/fail.h"

namespace lockstep {
namespace {

struct WordOps {
  static uint32_t add(uint32_t a, uint32_t b) { return a + b; }
  static uint32_t exclusive_or(uint32_t a, uint32_t b) { return a ^ b; }
  static uint32_t rotate(uint32_t a, int bits) { return std::rotl(a, bits); }
  static uint32_t constant(int value) { return value; }
};

/// Four words in step, since each round must wait for the one before.
struct QuadOps {
  using Quad = std::array<uint32_t, 4>;

  template <class Function>
  [[gnu::always_inline]] static Quad make(const Function& word) {
    return {word(0), word(1), word(2), word(3)};
  }
  [[gnu::always_inline]] static Quad add(const Quad& a, const Quad& b) {
    return make([&](int i) { return WordOps::add(a[i], b[i]); });
  }
  [[gnu::always_inline]] static Quad exclusive_or(const Quad& a, const Quad& b) {
    return make([&](int i) { return WordOps::exclusive_or(a[i], b[i]); });
  }
  [[gnu::always_inline]] static Quad rotate(const Quad& a, int bits) {
    return make([&](int i) { return WordOps::rotate(a[i], bits); });
  }
  static Quad constant(uint32_t value) { return {value, value, value, value}; }
};

[[gnu::always_inline]] inline void fill_block(uint64_t key, uint64_t first_counter,
                                              RandomBlock& bits) {
  // With the halves apart, the compiler makes several at once.
  std::array<uint32_t, kRandomBlockSize> low;
  std::array<uint32_t, kRandomBlockSize> high;
  for (size_t i = 0; i < bits.size(); ++i) {
    low[i] = first_counter + i;
    high[i] = (first_counter + i) >> 32U;
  }
  constexpr size_t kQuarter = kRandomBlockSize / 4;
  for (size_t i = 0; i < kQuarter; ++i) {
    auto lows = QuadOps::make([&](int k) { return low[k * kQuarter + i]; });
    auto highs = QuadOps::make([&](int k) { return high[k * kQuarter + i]; });
    threefry(QuadOps{}, QuadOps::constant(key), QuadOps::constant(key >> 32U), lows, highs);
#pragma GCC unroll 4
    for (size_t k = 0; k < 4; ++k) {
      low[k * kQuarter + i] = lows[k];
      high[k * kQuarter + i] = highs[k];
    }
  }
  for (size_t i = 0; i < bits.size(); ++i) bits[i] = uint64_t{high[i]} << 32U | low[i];
}

#if defined(__x86_64__)
[[gnu::target("avx512f")]] void fill_with_avx512(uint64_t key, uint64_t first, RandomBlock& bits) {
  fill_block(key, first, bits);
}
[[gnu::target("avx2")]] void fill_with_avx2(uint64_t key, uint64_t first, RandomBlock& bits) {
  fill_block(key, first, bits);
}
#endif

std::atomic<uint64_t> global_seed = 0;
std::atomic<uint64_t> keys_made = 0;

Array random_array(const Shape& shape, int64_t seed, DType dtype, double (*draw)(uint64_t)) {
  require(is_float(dtype), "random values need a floating-point dtype, got {}", dtype);
  const Array array = Array::uninitialized(shape, DType::Float64);
  auto* values = array.data<double>();
  const uint64_t key = make_key(seed);
  for (int64_t i = 0; i < array.size(); ++i) values[i] = draw(random_bits(key, i));
  return array.astype(dtype);
}

}  // namespace

uint64_t random_bits(uint64_t key, uint64_t counter) {
  uint32_t low = counter;
  uint32_t high = counter >> 32U;
  threefry<uint32_t>(WordOps{}, key, key >> 32U, low, high);
  return uint64_t{high} << 32U | low;
}

void fill_random_bits(uint64_t key, uint64_t first_counter, RandomBlock& bits) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return fill_with_avx512(key, first_counter, bits);
  if (__builtin_cpu_supports("avx2")) return fill_with_avx2(key, first_counter, bits);
#endif
  fill_block(key, first_counter, bits);
}

void set_random_seed(int64_t seed) {
  global_seed = seed;
  keys_made = 0;
}

int64_t current_random_seed() { return static_cast<int64_t>(global_seed); }

uint64_t count_keys_made() { return keys_made; }
void rewind_keys(uint64_t count) { keys_made = count; }

uint64_t make_key(std::optional<int64_t> seed) {
  return seed ? random_bits(*seed, 0) : random_bits(global_seed, ++keys_made);
}

// 24 bits, so that the value stays below 1 as a float32.
double uniform_from_bits(uint64_t bits) { return static_cast<double>(bits >> 40U) * 0x1p-24; }

double normal_from_bits(uint64_t bits) {
  const double radius = std::sqrt(-2 * std::log((static_cast<double>(bits >> 32U) + 1) * 0x1p-32));
  return radius * std::cos(2 * std::numbers::pi * static_cast<uint32_t>(bits) * 0x1p-32);
}

Array random_uniform(const Shape& shape, int64_t seed, DType dtype) {
  return random_array(shape, seed, dtype, uniform_from_bits);
}

Array random_normal(const Shape& shape, int64_t seed, DType dtype) {
  return random_array(shape, seed, dtype, normal_from_bits);
}

}  // namespace lockstep
