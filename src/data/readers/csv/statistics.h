#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "io/scratch_file.h"

// What a column's numbers say as a whole, in memory that does not grow with the rows.
namespace lockstep {

/// The mean or the median of each column.
class ColumnStatistics {
 public:
  ColumnStatistics(size_t columns, bool wants_median)
      : sums_(columns), counts_(columns), wants_median_(wants_median) {}

  /// The next value, row by row. NaN does not count.
  void add(double value);
  /// NaN for a column without values.
  std::vector<double> finish() const;

 private:
  /// Of `count` columns from `first` on.
  std::vector<double> medians(size_t first, size_t count) const;

  std::vector<double> sums_;
  std::vector<int64_t> counts_;
  size_t column_ = 0;
  bool wants_median_;
  /// For the median: all the values, as float32.
  ScratchFile values_;
};

/// Tells whether a column numbers its rows, by its name and its first values.
class IdEvidence {
 public:
  static bool suggests_id(std::string_view name);

  void add(double value);
  bool is_convincing() const { return !is_refuted_ && seen_.size() > 1; }

 private:
  std::unordered_set<double> seen_;
  bool is_refuted_ = false;
};

}  // namespace lockstep
