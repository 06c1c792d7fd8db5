#include <cmath>
#include <limits>

#include "core/fail.h"
#include "data/readers/csv/cell_pass.h"
#include "data/readers/csv/cells.h"
#include "data/readers/csv/records.h"

namespace lockstep {
namespace {

bool is_word_for_totals(std::string_view cell) {
  constexpr size_t kLongest = 16;
  const std::array<std::string_view, 6> words = {"total", "totals",  "grand total",
                                                 "sum",   "average", "mean"};
  return cell.size() <= kLongest && contains(words, name_key(cell));
}

class CsvScan {
 public:
  CsvScan(const std::string& path, const CsvOptions& options)
      : path_(path),
        options_(options),
        layout_(find_layout(path, options)),
        columns_(choose_columns(layout_, options)),
        numbers_(layout_.separator, options.decimal_mark) {
    auto column = columns_.features.begin();
    for (const CsvInput& input : columns_.inputs) {
      const auto end = column + input.columns;
      if (input.dtype == DType::String && std::find(column, end, 0) != end)
        starts_with_text_ = true;
      column = end;
    }
  }

  NamedRows run() {
    if (!options_.labels.empty() && columns_.targets.size() == 1) start_labels();
    std::vector<double> fills = given_fills();
    const bool finds_fills = fills.empty();
    CsvLabels::Classes classes = read_all(fills);
    fills = pass_->fills();
    // Filled in before they are stored, the rows are the same to a run that resumes with the fills.
    if (finds_fills && pass_->has_gaps()) classes = read_all(fills);

    NamedRows named{pass_->store.finish(columns_, classes.class_of), classes.names,
                    names_of(columns_.features)};
    named.lacks_header = !layout_.has_header && !options_.header_line;
    if (!std::ranges::all_of(fills, [](double fill) { return std::isnan(fill); }))
      named.missing_values = std::move(fills);
    named.unused = names_of(columns_.unused);
    named.ids = names_of(pass_->ids());
    const std::vector<std::string> kept_names = names_of(columns_.kept);
    for (size_t i = 0; i < kept_.size(); ++i)
      named.kept.add(kept_names[i], Array::of_texts(std::move(kept_[i])));
    return named;
  }

 private:
  void start_labels() { labels_ = std::make_unique<CsvLabels>(options_); }

  std::vector<std::string> names_of(const std::vector<int>& columns) const {
    std::vector<std::string> names;
    for (const int column : columns) {
      const std::string& name = layout_.names[column];
      names.push_back(name.empty() ? std::to_string(column + 1) : name);
    }
    return names;
  }

  /// Empty if the file must tell them.
  std::vector<double> given_fills() const {
    const size_t count = columns_.features.size();
    std::vector<double> fills = options_.missing_values;
    if (fills.empty() && !options_.missing_statistic.empty()) return fills;
    require(fills.empty() || fills.size() == count || !columns_.misfit.empty(),
            "it has {} features, but what stands in for a missing value is known for {}", count,
            fills.size());
    fills.resize(count, options_.missing_value.value_or(NAN));
    return fills;
  }

  CsvLabels::Classes read_all(const std::vector<double>& fills) {
    bool is_whole = false;
    while (!is_whole) {
      pass_.emplace(options_, layout_, columns_, fills, numbers_);
      if (!columns_.misfit.empty()) pass_->problems.add(columns_.misfit);
      try {
        is_whole = scan();
      } catch (const Error& error) {
        pass_->problems.add(error.what());
        pass_->problems.expect_none();
      }
    }
    CsvProblems& problems = pass_->problems;
    require(pass_->store.count() > 0 || !problems.empty(),
            "the data is empty: no rows follow the header on line {}", layout_.last_heading_line);
    CsvLabels::Classes classes;
    problems.run([&] { expect_no_totals(); });
    if (labels_) problems.run([&] { classes = labels_->finish(); });
    problems.run([&] { numbers_.expect_no_doubt(); });
    problems.expect_none();
    return classes;
  }

  /// False if it learnt something that changes the rows before, and must start again.
  bool scan() {
    if (labels_) start_labels();
    kept_.assign(columns_.kept.size(), {});
    has_number_as_target_ = false;
    words_for_totals_ = 0;
    refusals_ = 0;
    int64_t empty_lines = 0;
    for (CsvRecords records(path_, options_.encoding, layout_.separator); records.next();) {
      if (records.line() <= layout_.last_heading_line || repeats_header(records)) continue;
      // A blank row has no target to learn from. Without targets, each row is owed its answer.
      if (records.width() == 0 && !columns_.targets.empty()) continue;
      if (records.is_empty_line()) {
        empty_lines += layout_.names.size() == 1 ? 1 : 0;
        continue;
      }
      // Above a value of a single column, an empty line is how a missing one is written.
      for (; empty_lines > 0; --empty_lines) {
        pass_->store.start_row();
        pass_->add_feature(0, {"", records.line() - empty_lines, 0, layout_.names[0]}, "");
        pass_->store.end_row();
        for (std::vector<std::string>& cells : kept_) cells.emplace_back();
      }
      if (!attempt(records.line(), CsvProblems::kWholeRow, [&] { expect_sound(records); }))
        continue;
      if (!read_row(records) || numbers_.must_restart()) return false;
    }
    return true;
  }

  /// Adds what `read` throws to the problems. Exceptions are slow, so it gives up after many.
  template <class Read>
  bool attempt(int64_t line, int column, const Read& read) {
    constexpr int kMostRefusals = 1000;
    try {
      read();
      return true;
    } catch (const Error& error) {
      pass_->problems.add(line, column, CsvProblems::Kind::Other,
                          [&] { return std::string(error.what()); });
    }
    require(++refusals_ < kMostRefusals, "the rows below line {} were not checked", line);
    return false;
  }

  /// As where files were joined. In a single column of texts, it is one more text.
  bool repeats_header(const CsvRecords& records) const {
    const std::vector<std::string>& names = layout_.names;
    return layout_.has_header && records.width() == count_of(names) &&
           std::equal(names.begin(), names.end(), records.cells().begin()) &&
           !std::all_of(names.begin(), names.end(), is_number) &&
           !(starts_with_text_ && names.size() == 1);
  }

  void expect_sound(const CsvRecords& records) const {
    records.expect_sound_quotes();
    const int width = count_of(layout_.names);
    const int cells = records.width() > width ? records.width() : count_of(records.cells());
    if (records.width() > width || cells < width) {
      fail("line {}, column {}: the row has {} cells, but the table has {} columns", records.line(),
           std::min(cells, width) + 1, cells, width);
    }
  }

  /// The first target that is there tells, and with a number of classes any later one.
  bool shows_labels(std::string_view target) {
    if (columns_.targets.size() > 1) return false;
    if (is_number(target)) {
      has_number_as_target_ = true;
      return false;
    }
    return has_number_as_target_ ? options_.class_count && !is_missing(target)
                                 : !is_missing_label(target);
  }

  bool read_row(const CsvRecords& records) {
    const int64_t line = records.line();
    const auto cell_at = [&](int column) {
      return CsvCell{records.cells()[column], line, column, layout_.names[column]};
    };
    for (const int column : columns_.spacers) {
      if (cell_at(column).text.empty()) continue;
      pass_->problems.add(line, column, CsvProblems::Kind::Other, [&] {
        return text("{} is in a column without a name; name it", cell_at(column).describe());
      });
    }
    pass_->store.start_row();
    for (size_t i = 0; i < columns_.features.size(); ++i) {
      const int column = columns_.features[i];
      attempt(line, column, [&] { pass_->add_feature(i, cell_at(column), records.typed(column)); });
    }
    for (const int column : columns_.targets) {
      const CsvCell cell = cell_at(column);
      if (!labels_ && shows_labels(cell.text)) {
        start_labels();
        return false;
      }
      attempt(line, column, [&] {
        labels_ ? pass_->store.add_number(static_cast<float>(labels_->read(cell)))
                : pass_->add_other(cell);
      });
    }
    if (const std::optional<int> column = columns_.sample_weight)
      attempt(line, *column, [&] { pass_->add_other(cell_at(*column)); });
    pass_->store.end_row();
    for (size_t i = 0; i < kept_.size(); ++i)
      kept_[i].emplace_back(records.typed(columns_.kept[i]));
    last_first_cell_ = records.cells()[0];
    last_line_ = line;
    if (starts_with_text_ && words_for_totals_ < 2 && is_word_for_totals(last_first_cell_))
      ++words_for_totals_;
    return true;
  }

  /// A word in a column that is left out, or in one of texts or labels, would pass unnoticed.
  void expect_no_totals() const {
    const CsvCell cell{last_first_cell_, last_line_, 0, layout_.names[0]};
    const bool is_label = labels_ && columns_.targets[0] == 0 &&
                          (!options_.labels.empty() || labels_->rows_of(cell.text) > 1);
    const bool is_text =
        starts_with_text_ && (words_for_totals_ > 1 || columns_.features.size() == 1);
    require(is_label || is_text || !is_word_for_totals(cell.text),
            "{} seems to start a row of totals; remove it", cell.describe());
  }

  const std::string& path_;
  const CsvOptions& options_;
  CsvLayout layout_;
  CsvColumns columns_;
  /// Whether the first column is a feature of texts.
  bool starts_with_text_ = false;
  CsvNumbers numbers_;
  std::unique_ptr<CsvLabels> labels_;

  std::optional<CellPass> pass_;
  std::vector<std::vector<std::string>> kept_;
  bool has_number_as_target_ = false;
  int words_for_totals_ = 0;
  int refusals_ = 0;
  std::string last_first_cell_;
  int64_t last_line_ = 0;
};

void check_csv_options(const CsvOptions& options) {
  require(options.header_line.value_or(0) >= 0, "the header's line must not be negative");
  const std::string& statistic = options.missing_statistic;
  require(statistic.empty() || statistic == "mean" || statistic == "median",
          "the missing_statistic must be mean or median, got {}", in_quotes(statistic));
  require(std::abs(options.missing_value.value_or(0)) <= std::numeric_limits<float>::max(),
          "what stands in for a missing value must be a finite float32, got {}",
          options.missing_value.value_or(0));
  for (const CsvInput& input : options.inputs) {
    require(contains(std::array{DType::Float32, DType::Int64, DType::String}, input.dtype) &&
                (input.columns > 0 || input.columns == kUnknown),
            "an input takes one or more columns of float32, int64 or string, not {} of {}",
            input.columns, input.dtype);
  }
}

}  // namespace

NamedRows read_csv(const std::string& path, const CsvOptions& options) {
  check_csv_options(options);
  return with_context("cannot read " + path, [&] { return CsvScan(path, options).run(); });
}

}  // namespace lockstep
