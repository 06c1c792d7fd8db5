#pragma once

#include <array>
#include <optional>

#include "core/numbers.h"
#include "lockstep/random.h"

namespace lockstep {

#include "core/threefry-inl.h"

/// 64 random bits that depend on `key` and `counter` alone.
uint64_t random_bits(uint64_t key, uint64_t counter);

inline constexpr size_t kRandomBlockSize = 64;
using RandomBlock = std::array<uint64_t, kRandomBlockSize>;
/// The same for a run of counters, and several times as fast.
void fill_random_bits(uint64_t key, uint64_t first_counter, RandomBlock& bits);

/// A key for a new source of randomness: from `seed` if given, else the next one of the global
/// seed.
uint64_t make_key(std::optional<int64_t> seed);

/// How many keys the global seed has given. After `rewind_keys`, it gives the same ones again.
uint64_t count_keys_made();
void rewind_keys(uint64_t count);

/// What `set_random_seed` was last given.
int64_t current_random_seed();

/// Uniform in [0, 1).
double uniform_from_bits(uint64_t bits);
double normal_from_bits(uint64_t bits);

}  // namespace lockstep
