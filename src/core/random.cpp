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
