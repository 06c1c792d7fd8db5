#pragma once

#include "data/digest.h"
#include "data/readers/csv/layout.h"
#include "io/scratch_file.h"

namespace lockstep {

/// Keeps a table's values in temporary files, from which its rows are read in any order. A row is
/// given as its features, its targets and its weight.
class CsvStore {
 public:
  void start_row();
  /// A float, or for an input of integers an int64_t.
  template <class Number>
  void add_number(Number number) {
    row_.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }
  /// It holds no zero byte.
  void add_text(std::string_view text) { row_texts_.append(text) += '\0'; }
  void end_row();

  int64_t count() const { return count_; }
  /// With labels, `class_of` has the class of each number that was stored as a target.
  Dataset finish(const CsvColumns& columns, const std::vector<int32_t>& class_of);

 private:
  /// Each row has its numbers there, and then where its texts lie, if it has any.
  std::shared_ptr<ScratchFile> numbers_ = std::make_shared<ScratchFile>();
  std::shared_ptr<ScratchFile> texts_ = std::make_shared<ScratchFile>();
  std::string row_;
  std::string row_texts_;
  Digest digest_;
  int64_t count_ = 0;
};

}  // namespace lockstep
