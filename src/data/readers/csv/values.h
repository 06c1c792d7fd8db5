#pragma once

#include <unordered_map>

#include "data/readers/text.h"
#include "lockstep/readers.h"

// The meaning of a cell can depend on the rest of the file. These classes gather that evidence.
namespace lockstep {

struct CsvCell {
  std::string_view text;
  int64_t line;
  int column;
  /// Of the column.
  std::string_view name;

  /// Such as: line 3, column 2 ("age"): "x"
  std::string describe() const;
};

/// Reads numbers, and finds out whether the file's decimal mark is a point or a comma.
class CsvNumbers {
 public:
  CsvNumbers(char separator, std::optional<char> decimal_mark);

  /// Nothing if the cell is no number. Throws if its mark contradicts the file's.
  std::optional<double> read(const CsvCell& cell);
  /// Whether a number has just shown that earlier ones were misread. Then read all again.
  bool must_restart() { return std::exchange(must_restart_, false); }
  /// Throws if cells such as 1.234 could still mean two things.
  void expect_no_doubt() const;

 private:
  struct Column {
    bool has_whole_number = false;
    std::string first_doubt;
  };

  char separator_;
  std::optional<char> mark_;
  std::string reason_;
  bool must_restart_ = false;
  std::map<int, Column> columns_;
  std::string first_unusual_;
};

/// Numbers text labels as they come, and sorts them at the end.
class CsvLabels {
 public:
  explicit CsvLabels(const CsvOptions& options);

  /// The label's number in the order of their first rows.
  int read(const CsvCell& cell);
  int64_t rows_of(std::string_view label) const;

  struct Classes {
    std::vector<std::string> names;
    /// For each number that `read` gave.
    std::vector<int32_t> class_of;
  };
  Classes finish() const;

 private:
  struct Label {
    std::string text;
    std::string first_cell;
    int64_t rows = 0;
  };

  void expect_one_kind() const;
  void expect_few_enough(const std::vector<std::string>& names) const;

  const CsvOptions& options_;
  NameIndex given_;
  std::vector<Label> labels_;
  std::unordered_map<std::string, int> numbers_;
  bool is_full_ = false;
};

}  // namespace lockstep
