#pragma once

#include <string>
#include <string_view>

#include "core/numbers.h"

// All that an HDF5 file holds, as a flat run of items. An item is a number of 8 bytes, or a text
// after its length. Each record starts with its kind.
namespace lockstep {

enum class Hdf5Record : std::uint8_t {
  /// Its path. The records that follow belong to it.
  Object,
  /// Dtype, rank and sizes, then the offset of the values in the file.
  ArrayInFile,
  /// Dtype, rank and sizes, then the values as a text.
  ArrayInListing,
  /// Why the object cannot be read as an array.
  BadArray,
  /// Name, count and texts.
  Attribute,
  /// Its name, and why it cannot be read.
  BadAttribute,
  /// Why the whole file is refused.
  BadFile,
};

inline constexpr std::string_view kHdf5Damaged = "its HDF5 data is cut short or damaged";

/// May crash or hang if the file is damaged, and leaves the library in no state for further use.
/// The arrays and attributes may take `most_bytes` in all.
std::string list_hdf5(std::string_view image, uint64_t most_bytes);

}  // namespace lockstep
