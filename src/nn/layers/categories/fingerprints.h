#pragma once

#include <string_view>
#include <vector>

#include "core/numbers.h"

namespace lockstep {

/// Which of `bins` TensorFlow hashes a text to: by FarmHash's Fingerprint64, or with a salt of one
/// or two numbers, by SipHash-2-4.
int64_t hash_to_bin(std::string_view bytes, int64_t bins, const std::vector<int64_t>& salt);

}  // namespace lockstep
