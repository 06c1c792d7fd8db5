#pragma once

#include <random>
#include <string>

// Changes to a file that keep its outer layers valid, so that the fuzzer reaches the inner ones.
namespace lockstep::fuzz {

using Random = std::minstd_rand;

/// libFuzzer's own changes.
std::string mutate_bytes(std::string bytes, Random& random);
/// Keeps the size, and the place of all other bytes.
std::string mutate_in_place(std::string bytes, Random& random);
/// Changes one value of the tree.
std::string mutate_json(const std::string& json, Random& random);
/// Changes one entry, and mends the checksums.
std::string mutate_zip(const std::string& archive, Random& random);
/// Changes a config where it lies, or any bytes without moving the others.
std::string mutate_hdf5(std::string image, Random& random);

/// The path of a file in memory that now holds these bytes.
std::string as_file(std::string_view bytes);

}  // namespace lockstep::fuzz
