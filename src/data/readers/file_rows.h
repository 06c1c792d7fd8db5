#pragma once

#include <mutex>

#include "data/digest.h"
#include "io/file.h"

namespace lockstep {

/// How many files in a bucket are worth reading at once.
inline constexpr int kRequestsAtOnce = 16;

/// Rows of one size in a file. Rows in order come through a view that slides over it. Scattered
/// ones are read alone, as mapping each would cost more and keep their neighbours in memory.
class FileRows {
 public:
  FileRows(std::shared_ptr<const RandomFile> file, uint64_t offset, size_t row_bytes,
           bool is_local);

  void read(int64_t row, void* target) const;

 private:
  std::shared_ptr<const RandomFile> file_;
  uint64_t offset_;
  size_t row_bytes_;
  size_t view_bytes_;

  mutable std::mutex mutex_;
  mutable std::shared_ptr<const char> view_;
  mutable uint64_t view_start_ = 0;
  mutable uint64_t view_end_ = 0;
  mutable int64_t last_row_ = INT64_MIN / 2;
};

/// Adds the file's size and samples of its content.
void add_file(Digest& digest, const RandomFile& file, uint64_t most_bytes);

}  // namespace lockstep
