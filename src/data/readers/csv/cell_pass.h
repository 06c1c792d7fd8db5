#pragma once

#include "data/readers/csv/problems.h"
#include "data/readers/csv/statistics.h"
#include "data/readers/csv/store.h"
#include "data/readers/csv/values.h"

namespace lockstep {

/// One pass over the cells of a table that are no labels: checks them, and stores their values.
class CellPass {
 public:
  /// `fills` has what stands in for a missing value of each feature, or NaN. If it is empty, this
  /// pass only gathers the statistic of the options.
  CellPass(const CsvOptions& options, const CsvLayout& layout, const CsvColumns& columns,
           std::vector<double> fills, CsvNumbers& numbers);

  /// `index` is its place among the features, and `typed` its text with the spaces around it.
  void add_feature(size_t index, const CsvCell& cell, std::string_view typed);
  /// A target or a weight.
  void add_other(const CsvCell& cell);

  bool has_gaps() const { return has_gaps_; }
  /// What was given, or else the statistic.
  std::vector<double> fills() const;
  /// The columns that look like ids.
  std::vector<int> ids() const;

  CsvStore store;
  CsvProblems problems;

 private:
  /// NaN if there is none, or if it has added a problem.
  double read_number(const CsvCell& cell, bool is_feature);
  int64_t to_integer(const CsvCell& cell, double value);
  bool is_row_held_out() const;

  const CsvOptions& options_;
  CsvNumbers& numbers_;
  /// That of each feature.
  std::vector<const CsvInput*> inputs_;
  std::vector<double> fills_;
  std::optional<ColumnStatistics> statistics_;
  bool has_gaps_ = false;
  /// By column.
  std::map<int, IdEvidence> suspects_;
};

}  // namespace lockstep
