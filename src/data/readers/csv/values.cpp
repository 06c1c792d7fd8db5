#include "data/readers/csv/values.h"

#include "core/fail.h"
#include "data/readers/csv/cells.h"

namespace lockstep {
namespace {

char other_mark(char mark) { return mark == '.' ? ',' : '.'; }

}  // namespace

std::string CsvCell::describe() const {
  const bool is_named = !name.empty() && name != std::to_string(column + 1);
  return lockstep::text("line {}, column {}{}: {}", line, column + 1,
                        is_named ? " (" + in_quotes(name) + ")" : "", in_quotes(text));
}

CsvNumbers::CsvNumbers(char separator, std::optional<char> decimal_mark)
    : separator_(separator), mark_(decimal_mark), reason_("the options") {
  require(!mark_ || mark_ == '.' || mark_ == ',', "the decimal mark must be a point or a comma");
}

std::optional<double> CsvNumbers::read(const CsvCell& cell) {
  if (mark_) {
    const std::optional<double> value = parse_number(cell.text, *mark_);
    if (!value && is_number(cell.text)) {
      fail("{} does not fit the decimal {} of {}", cell.describe(),
           mark_ == '.' ? "point" : "comma", reason_);
    }
    return value;
  }
  const char usual = separator_ == ';' ? ',' : '.';
  const bool is_whole =
      std::none_of(cell.text.begin(), cell.text.end(), [](char c) { return c == '.' || c == ','; });
  const std::optional<double> value = parse_number(cell.text, usual);
  if (is_whole) {
    if (value && separator_ != ',') columns_[cell.column].has_whole_number = true;
    return value;
  }
  const std::optional<double> other = parse_number(cell.text, other_mark(usual));
  if (value && other) {
    std::string& doubt =
        contains(cell.text, usual) ? columns_[cell.column].first_doubt : first_unusual_;
    if (doubt.empty()) doubt = cell.describe();
  } else if (value || other) {
    mark_ = value ? usual : other_mark(usual);
    reason_ = cell.describe();
    must_restart_ = !value;
  }
  return value ? value : other;
}

// Three decimals throughout are taken as such. Beside whole numbers they may well be thousands.
void CsvNumbers::expect_no_doubt() const {
  if (mark_) return;
  std::string doubt = first_unusual_;
  for (const auto& [index, column] : columns_) {
    if (doubt.empty() && column.has_whole_number) doubt = column.first_doubt;
  }
  require(doubt.empty(),
          "{} may hold decimals or thousands, and no other cell tells which. Give the decimal mark "
          "(--decimal-mark)",
          doubt);
}

CsvLabels::CsvLabels(const CsvOptions& options) : options_(options), given_(options.labels) {}

int CsvLabels::read(const CsvCell& cell) {
  constexpr size_t kMostLabels = 100'000;
  constexpr size_t kLongestLabel = 1024;
  std::string label = composed(cell.text);
  auto entry = numbers_.find(label);
  if (entry == numbers_.end()) {
    const std::string place = cell.describe();
    require(cell.text.size() <= kLongestLabel,
            "{} is longer than the limit of {} bytes for a label", place, kLongestLabel);
    if (labels_.size() == kMostLabels && !std::exchange(is_full_, true)) expect_one_kind();
    require(labels_.size() < kMostLabels, "{} is past the limit of {} different labels", place,
            kMostLabels);
    if (!given_.find(cell.text)) {
      require(!is_missing_label(cell.text), "{} is a missing label. Fill it in or remove the row",
              place);
      require(options_.labels.empty(), "{} is not among the labels: {}", place,
              list_names(options_.labels));
    }
    entry = numbers_.emplace(std::move(label), count_of(labels_)).first;
    labels_.push_back({entry->first, place});
  }
  ++labels_[entry->second].rows;
  return entry->second;
}

int64_t CsvLabels::rows_of(std::string_view label) const {
  const auto entry = numbers_.find(composed(label));
  return entry == numbers_.end() ? 0 : labels_[entry->second].rows;
}

void CsvLabels::expect_one_kind() const {
  std::array<int64_t, 2> rows{};
  std::array<const Label*, 2> first{};
  for (const Label& label : labels_) {
    const int kind = is_number(label.text) ? 1 : 0;
    if (rows[kind] == 0) first[kind] = &label;
    rows[kind] += label.rows;
  }
  if (rows[0] == 0 || rows[1] == 0) return;
  require(rows[0] > rows[1], "{} is not a number, as other targets are", first[0]->first_cell);
  fail("{} is a number, but other targets are text labels", first[1]->first_cell);
}

// The rarest label is the likeliest to be a slip.
void CsvLabels::expect_few_enough(const std::vector<std::string>& names) const {
  const int64_t most = options_.class_count.value_or(INT64_MAX);
  if (std::ssize(names) <= most) return;
  const auto is_rarer = [](const Label& a, const Label& b) { return a.rows < b.rows; };
  fail("{} is the rarest of {} labels, but there are {} classes. The labels are: {}",
       std::min_element(labels_.begin(), labels_.end(), is_rarer)->first_cell, names.size(), most,
       list_names(names));
}

CsvLabels::Classes CsvLabels::finish() const {
  Classes classes{options_.labels, {}};
  if (classes.names.empty()) {
    const bool are_distinct = options_.class_count == std::ssize(labels_);
    if (!are_distinct) expect_one_kind();
    // By key, so that the letter case does not change the order.
    std::map<std::pair<std::string, std::string>, const Label*> sorted;
    std::string doubt;
    for (const Label& label : labels_) {
      const auto [entry, is_new] =
          sorted.emplace(std::pair(name_key(label.text), are_distinct ? label.text : ""), &label);
      if (!is_new && doubt.empty())
        doubt = text("{} may or may not be {}", label.first_cell, in_quotes(entry->second->text));
    }
    require(doubt.empty() || options_.class_count == std::ssize(sorted),
            "{}. Spell each label in one way", doubt);
    for (const auto& [key, label] : sorted) classes.names.push_back(label->text);
    expect_few_enough(classes.names);
  }
  const NameIndex index(classes.names);
  for (const Label& label : labels_)
    classes.class_of.push_back(index.find(label.text).value_or(-1));
  return classes;
}

}  // namespace lockstep
