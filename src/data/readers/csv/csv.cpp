#include <cmath>
#include <limits>

#include "core/fail.h"
#include "data/readers/csv/cells.h"
#include "data/readers/csv/layout.h"
#include "data/readers/csv/records.h"
#include "data/readers/csv/values.h"
#include "data/readers/file_rows.h"
#include "data/source.h"
#include "io/scratch_file.h"

namespace lockstep {
namespace {

/// Each stored row is the features, the targets and the weight, as float32.
class CsvRows : public LazyRows {
 public:
  CsvRows(std::shared_ptr<const RandomFile> file, const CsvColumns& columns,
          std::vector<int32_t> class_of)
      : features_(std::ssize(columns.features)),
        targets_(std::ssize(columns.targets)),
        width_(features_ + targets_ + (columns.sample_weight ? 1 : 0)),
        rows_(std::move(file), 0, width_ * sizeof(float), true),
        class_of_(std::move(class_of)) {}

  Element read(int64_t row) const override {
    const Array values = Array::uninitialized({width_});
    rows_.read(row, values.bytes());
    Element element{values.rows(0, features_)};
    if (!class_of_.empty()) {
      const auto label = static_cast<size_t>(values.data<float>()[features_]);
      element.y = Array::copy_of(&class_of_[label], DType::Int32, {});
    } else if (targets_ > 0) {
      element.y =
          targets_ == 1 ? values.row(features_) : values.rows(features_, features_ + targets_);
    }
    if (width_ > features_ + targets_) element.sample_weight = values.row(width_ - 1);
    return element;
  }

 private:
  int64_t features_;
  int64_t targets_;
  int64_t width_;
  FileRows rows_;
  std::vector<int32_t> class_of_;
};

class CsvScan {
 public:
  CsvScan(const std::string& path, const CsvOptions& options)
      : path_(path),
        options_(options),
        layout_(find_layout(path, options)),
        columns_(choose_columns(layout_, options)),
        numbers_(layout_.separator, options.decimal_mark) {}

  NamedRows run() {
    if (!options_.labels.empty() && columns_.targets.size() == 1) start_labels();
    while (!scan()) continue;
    require(count_ > 0, "the data is empty: no rows follow the header on line {}",
            layout_.last_heading_line);
    expect_no_totals();
    const CsvLabels::Classes classes = labels_ ? labels_->finish() : CsvLabels::Classes();
    numbers_.expect_no_doubt();
    digest_.add(join(classes.class_of));
    const auto rows = std::make_shared<CsvRows>(stored_, columns_, classes.class_of);
    NamedRows named{dataset_of_rows({{.row = 0, .lazy = rows}, count_}, "CSV",
                                    [detail = text("with {} features, {}", columns_.features.size(),
                                                   digest_.text())] { return detail; }),
                    classes.names};
    for (const int column : columns_.features) {
      const std::string& name = layout_.names[column];
      named.features.push_back(name.empty() ? std::to_string(column + 1) : name);
    }
    named.lacks_header = !layout_.has_header && !options_.header_line;
    return named;
  }

 private:
  void start_labels() { labels_ = std::make_unique<CsvLabels>(options_); }

  /// False if it learnt something that changes the rows before, and must start again.
  bool scan() {
    stored_ = std::make_shared<ScratchFile>();
    digest_ = {};
    count_ = 0;
    if (labels_) start_labels();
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
        row_.clear();
        add_number({"", records.line() - empty_lines, 0, layout_.names[0]}, true);
        store_row();
      }
      if (!read_row(records) || numbers_.must_restart()) return false;
      store_row();
    }
    return true;
  }

  void store_row() {
    const std::string_view bytes(reinterpret_cast<const char*>(row_.data()),
                                 row_.size() * sizeof(float));
    stored_->append(bytes.data(), bytes.size());
    digest_.add(bytes);
    ++count_;
  }

  /// As where files were joined.
  bool repeats_header(const CsvRecords& records) const {
    const std::vector<std::string>& names = layout_.names;
    return layout_.has_header && records.width() == count_of(names) &&
           std::equal(names.begin(), names.end(), records.cells().begin()) &&
           !std::all_of(names.begin(), names.end(), is_number);
  }

  bool read_row(const CsvRecords& records) {
    records.expect_sound_quotes();
    const int width = count_of(layout_.names);
    const int cells = records.width() > width ? records.width() : count_of(records.cells());
    if (records.width() > width || cells < width) {
      fail("line {}, column {}: the row has {} cells, but the table has {} columns", records.line(),
           std::min(cells, width) + 1, cells, width);
    }
    const auto cell_at = [&](int column) {
      return CsvCell{records.cells()[column], records.line(), column, layout_.names[column]};
    };
    for (const int column : columns_.spacers) {
      if (!cell_at(column).text.empty())
        fail("{} is in a column without a name; name it", cell_at(column).describe());
    }
    row_.clear();
    for (const int column : columns_.features) add_number(cell_at(column), true);
    for (const int column : columns_.targets) {
      const CsvCell cell = cell_at(column);
      if (labels_) {
        row_.push_back(static_cast<float>(labels_->read(cell)));
      } else if (columns_.targets.size() == 1 && !is_number(cell.text) &&
                 (count_ == 0 || (options_.class_count && !is_missing(cell.text)))) {
        start_labels();
        return false;
      } else {
        add_number(cell, false);
      }
    }
    if (columns_.sample_weight) add_number(cell_at(*columns_.sample_weight), false);
    last_first_cell_ = records.cells()[0];
    last_line_ = records.line();
    return true;
  }

  void add_number(const CsvCell& cell, bool is_feature) {
    std::optional<double> value = numbers_.read(cell);
    if (!value && is_missing(cell.text)) {
      if (is_feature) value = options_.missing_value;
      require(value.has_value(), "{} is a missing value. Fill it in or remove the row{}",
              value ? "" : cell.describe(),
              is_feature ? ", or give a value for those that are missing (--missing-value)" : "");
    }
    if (!value) {
      fail("{} is not a number{}", cell.describe(),
           is_feature ? ". If the column is no feature, leave it out (--ignore)" : "");
    }
    if (std::abs(*value) > std::numeric_limits<float>::max())
      fail("{} is too large for float32", cell.describe());
    row_.push_back(static_cast<float>(*value));
  }

  /// A word in a column that is left out, or in that of the labels, would pass unnoticed.
  void expect_no_totals() const {
    const std::array<std::string_view, 6> words = {"total", "totals",  "grand total",
                                                   "sum",   "average", "mean"};
    const CsvCell cell{last_first_cell_, last_line_, 0, layout_.names[0]};
    const bool is_label = labels_ && columns_.targets[0] == 0 &&
                          (!options_.labels.empty() || labels_->rows_of(cell.text) > 1);
    require(is_label || !contains(words, name_key(cell.text)),
            "{} seems to start a row of totals; remove it", cell.describe());
  }

  const std::string& path_;
  const CsvOptions& options_;
  CsvLayout layout_;
  CsvColumns columns_;
  CsvNumbers numbers_;
  std::unique_ptr<CsvLabels> labels_;

  std::shared_ptr<ScratchFile> stored_;
  Digest digest_;
  int64_t count_ = 0;
  std::vector<float> row_;
  std::string last_first_cell_;
  int64_t last_line_ = 0;
};

}  // namespace

NamedRows read_csv(const std::string& path, const CsvOptions& options) {
  require(options.header_line.value_or(0) >= 0, "the header's line must not be negative");
  return with_context("cannot read " + path, [&] { return CsvScan(path, options).run(); });
}

}  // namespace lockstep
