#include <charconv>

#include "core/fail.h"
#include "data/readers/csv/layout.h"
#include "data/readers/text.h"

namespace lockstep {
namespace {

class ColumnChooser {
 public:
  explicit ColumnChooser(const CsvLayout& layout)
      : layout_(layout), index_(layout.names), is_taken_(layout.names.size()) {
    for (int i = 0; i < count_of(layout.names); ++i) {
      const int first = index_.find(layout.names[i]).value_or(i);
      if (first != i && !layout.names[i].empty()) twins_.emplace(first, i);
    }
  }

  int take(const std::string& name) { return take(locate(name)); }

  int locate(const std::string& name) const {
    const std::optional<int> column = find(name);
    if (!column && !layout_.has_header) {
      fail("it has no header, so no column {}; give a number from 1 to {}", in_quotes(name),
           layout_.names.size());
    }
    if (!column) {
      fail("line {}: no single column is named {}; the columns are: {}", layout_.last_heading_line,
           in_quotes(name), list_names(layout_.names));
    }
    return *column;
  }

  int take(int column) {
    const std::string& name = layout_.names[column];
    require(!is_taken_[column], "the column {} is given two uses", in_quotes(name));
    if (const auto twin = twins_.find(column); twin != twins_.end()) {
      fail("line {}, column {}: the name {} is also that of column {}; rename one",
           layout_.last_heading_line, twin->second + 1, in_quotes(name), column + 1);
    }
    is_taken_[column] = true;
    return column;
  }

  void leave_out(const std::vector<std::string>& names, bool must_exist,
                 const std::vector<int>& features) {
    for (const std::string& name : names) {
      const std::optional<int> column = must_exist ? locate(name) : find(name);
      if (!column) continue;
      require(!contains(features, *column),
              "the column {} is one of the features, so it cannot be left out (--ignore)",
              in_quotes(name));
      for (int i = *column; i < count_of(layout_.names); ++i) {
        if (i == *column || (!name.empty() && layout_.names[i] == name)) is_taken_[i] = true;
      }
    }
  }

  bool is_taken(int column) const { return is_taken_[column]; }

 private:
  std::optional<int> find(const std::string& name) const {
    if (const std::optional<int> column = index_.find(name)) return column;
    int number = 0;
    const char* const end = name.data() + name.size();
    if (std::from_chars(name.data(), end, number).ptr != end || number < 1 ||
        number > count_of(layout_.names))
      return std::nullopt;
    return number - 1;
  }

  const CsvLayout& layout_;
  NameIndex index_;
  std::vector<bool> is_taken_;
  /// For the first column of a name, the next of that name.
  std::map<int, int> twins_;
};

}  // namespace

CsvColumns choose_columns(const CsvLayout& layout, const CsvOptions& options) {
  ColumnChooser chooser(layout);
  CsvColumns columns;
  for (const std::string& name : options.targets) columns.targets.push_back(chooser.take(name));
  if (!options.sample_weight.empty()) columns.sample_weight = chooser.take(options.sample_weight);
  for (const std::string& name : options.features) columns.features.push_back(chooser.take(name));
  chooser.leave_out(options.ignored, options.ignored_must_exist, columns.features);
  if (!options.features.empty()) return columns;

  // Columns without a name at the left are a margin, or the row numbers of pandas and R.
  bool is_margin = true;
  for (int i = 0; i < count_of(layout.names); ++i) {
    const std::string& name = layout.names[i];
    is_margin = is_margin && (name.empty() || name == "Unnamed: 0");
    if (is_margin || chooser.is_taken(i)) continue;
    name.empty() ? columns.spacers.push_back(i) : columns.features.push_back(chooser.take(i));
  }
  require(!columns.features.empty(), "no column is left for the features; the columns are: {}",
          list_names(layout.names));
  return columns;
}

}  // namespace lockstep
