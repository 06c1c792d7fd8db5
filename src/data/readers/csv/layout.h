#pragma once

#include "core/numbers.h"
#include "lockstep/readers.h"

namespace lockstep {

/// Where the table lies in a CSV file.
struct CsvLayout {
  char separator = ',';
  /// The rows of data start below this line.
  int64_t last_heading_line = 0;
  bool has_header = false;
  /// Of each column. Without a header, these are their numbers.
  std::vector<std::string> names;
};

/// Judges by the first rows, and by the columns that the options name.
CsvLayout find_layout(const std::string& path, const CsvOptions& options);

/// The columns of each use, counted from 0.
struct CsvColumns {
  /// Each with its number of columns.
  std::vector<CsvInput> inputs;
  /// Those of the first input, then those of the next.
  std::vector<int> features;
  /// The features that neither the options nor an input asked for by name.
  std::vector<int> unasked;
  /// No input took these.
  std::vector<int> unused;
  std::vector<int> kept;
  /// Says so if an input has another number of columns than it asked for.
  std::string misfit;
  std::vector<int> targets;
  std::optional<int> sample_weight;
  /// These have no name, so their cells must be empty.
  std::vector<int> spacers;
};

CsvColumns choose_columns(const CsvLayout& layout, const CsvOptions& options);

}  // namespace lockstep
