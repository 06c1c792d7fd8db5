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

  /// Throws one error for all of these that are not there.
  void expect(std::vector<std::string> names) const {
    std::erase_if(names, [&](const std::string& name) { return find(name).has_value(); });
    if (names.empty()) return;
    require(layout_.has_header, "it has no header, so no column {}; give a number from 1 to {}",
            list_names(names), layout_.names.size());
    fail("line {}: no single column is named {}; the columns are: {}", layout_.last_heading_line,
         list_names(names), list_names(layout_.names));
  }

  int locate(const std::string& name) const {
    expect({name});
    return find(name).value_or(0);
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

  void leave_out(const std::vector<std::string>& names, const std::vector<int>& features) {
    for (const std::string& name : names) {
      const std::optional<int> column = find(name);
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

CsvColumns choose_by_use(const CsvLayout& layout, const CsvOptions& options) {
  ColumnChooser chooser(layout);
  std::vector<std::string> named = options.targets;
  if (!options.sample_weight.empty()) named.push_back(options.sample_weight);
  append(named, options.features);
  append(named, options.kept);
  if (options.ignored_must_exist) append(named, options.ignored);
  chooser.expect(named);

  CsvColumns columns;
  for (const std::string& name : options.kept) columns.kept.push_back(chooser.locate(name));
  for (const std::string& name : options.targets) columns.targets.push_back(chooser.take(name));
  if (!options.sample_weight.empty()) columns.sample_weight = chooser.take(options.sample_weight);
  for (const std::string& name : options.features) columns.features.push_back(chooser.take(name));
  chooser.leave_out(options.ignored, columns.features);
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

/// Shares out the features among the inputs.
class FeatureShares {
 public:
  FeatureShares(const CsvLayout& layout, const CsvOptions& options, CsvColumns& columns)
      : layout_(layout),
        columns_(columns),
        are_chosen_(!options.features.empty()),
        rest_(columns.features) {
    columns.inputs = options.inputs;
    if (columns.inputs.empty()) columns.inputs.push_back({.columns = kUnknown});
    shares_.resize(columns.inputs.size());
  }

  void run() {
    share_by_name();
    if (waiting_.empty()) {
      require(!are_chosen_ || rest_.empty(),
              "no input takes the features {}, since each has a column of its own name",
              listed(rest_));
      columns_.unused = without_kept();
    } else {
      expect_known_order();
      share_the_rest();
    }
    columns_.features.clear();
    for (size_t i = 0; i < shares_.size(); ++i) {
      columns_.inputs[i].columns = std::ssize(shares_[i]);
      append(columns_.features, shares_[i]);
    }
  }

 private:
  std::vector<std::string> names_of(const std::vector<int>& columns) const {
    std::vector<std::string> names;
    for (const int column : columns) names.push_back(layout_.names[column]);
    return names;
  }

  std::string listed(const std::vector<int>& columns) const {
    std::string list = list_names(names_of(columns));
    std::erase(list, '"');
    return list;
  }

  std::vector<int> without_kept() const {
    std::vector<int> fewer = rest_;
    std::erase_if(fewer, [&](int column) { return contains(columns_.kept, column); });
    return fewer;
  }

  void share_by_name() {
    const NameIndex index(names_of(columns_.features));
    for (size_t i = 0; i < shares_.size(); ++i) {
      const CsvInput& input = columns_.inputs[i];
      const std::optional<int> place =
          input.columns == 1 && !input.name.empty() ? index.find(input.name) : std::nullopt;
      if (place && std::erase(rest_, columns_.features[*place]) > 0) {
        shares_[i] = {columns_.features[*place]};
      } else {
        waiting_.push_back(i);
      }
    }
  }

  /// A column that is misspelt or absent must not be replaced by another.
  void expect_known_order() const {
    std::vector<std::string> names;
    for (const size_t i : waiting_) names.push_back(columns_.inputs[i].name);
    require(are_chosen_ || shares_.size() == 1 ||
                (waiting_.size() == 1 && columns_.inputs[waiting_[0]].columns != 1),
            "no column is named as the input{} {}; the columns are: {}. Rename them, or list the "
            "columns of all inputs in their order (--features)",
            names.size() > 1 ? "s" : "", list_names(names), list_names(layout_.names));
  }

  void share_the_rest() {
    int64_t wanted = 0;
    int open = 0;
    for (const size_t i : waiting_) {
      const int64_t count = columns_.inputs[i].columns;
      wanted += std::max<int64_t>(count, 1);
      open += count == kUnknown ? 1 : 0;
    }
    require(open < 2, "{} inputs leave their number of columns open; only one may", open);
    if (!are_chosen_ && (open > 0 || std::ssize(rest_) > wanted)) {
      std::vector<int> fewer = without_kept();
      if (std::ssize(fewer) >= wanted) rest_ = std::move(fewer);
    }
    const int64_t spare = std::ssize(rest_) - wanted;
    if (spare < 0 || (spare > 0 && open == 0)) {
      columns_.misfit = text(
          "it has {} columns of features{}, but the model takes {}. They are: {}. Choose with "
          "--features or --ignore",
          rest_.size(),
          waiting_.size() < shares_.size() ? " besides those of the inputs' names" : "", wanted,
          listed(rest_));
      // With one input, the cells can still be checked.
      if (waiting_.size() > 1 || rest_.empty()) throw Error(columns_.misfit);
    }
    auto next = rest_.begin();
    for (const size_t i : waiting_) {
      const int64_t count = columns_.inputs[i].columns;
      const int64_t taken =
          std::max<int64_t>(count, 1) + (count == kUnknown || open == 0 ? spare : 0);
      shares_[i].assign(next, next + taken);
      next += taken;
    }
    if (!are_chosen_) columns_.unasked = rest_;
  }

  const CsvLayout& layout_;
  CsvColumns& columns_;
  /// Whether the options list the features.
  bool are_chosen_;
  std::vector<int> rest_;
  std::vector<std::vector<int>> shares_;
  /// The inputs that have no column of their name.
  std::vector<size_t> waiting_;
};

}  // namespace

CsvColumns choose_columns(const CsvLayout& layout, const CsvOptions& options) {
  CsvColumns columns = choose_by_use(layout, options);
  FeatureShares(layout, options, columns).run();
  return columns;
}

}  // namespace lockstep
