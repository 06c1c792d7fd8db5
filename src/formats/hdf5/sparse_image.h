#pragma once

#include <map>

#include "io/file.h"

namespace lockstep {

/// A file in memory for the HDF5 library to write. Only the parts that it writes take memory, so it
/// can lay out arrays of any size.
class SparseImage : public RandomFile {
 public:
  /// Creates the HDF5 file, and returns its handle. Needs the library's lock.
  int64_t create_file();
  uint64_t size() const override { return size_; }

 private:
  struct Driver;
  static constexpr size_t kPageSize = 4096;

  void read_range(uint64_t offset, char* target, size_t size) const override;
  void write_range(uint64_t offset, const char* source, size_t size);

  std::map<uint64_t, std::string> pages_;
  uint64_t size_ = 0;
};

}  // namespace lockstep
