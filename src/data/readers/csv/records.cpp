#include "data/readers/csv/records.h"

#include "core/fail.h"

namespace lockstep {
namespace {

constexpr size_t kLongestCsvRow = 16 << 20;
constexpr size_t kMostCsvColumns = 1 << 18;

}  // namespace

CsvRecords::CsvRecords(TextFile file, char separator)
    : file_(std::move(file)), separator_(separator) {
  for (const unsigned char c : {separator, '\n', '\r', '"'}) is_special_[c] = true;
  if (has_more() && unread_.starts_with("\ufeff")) unread_.remove_prefix(3);
}

bool CsvRecords::take_if(char wanted) {
  if (!has_more() || unread_[0] != wanted) return false;
  unread_.remove_prefix(1);
  return true;
}

void CsvRecords::take(size_t count) {
  require(
      text_.size() + count <= kLongestCsvRow,
      "line {}, column {}: the row is longer than the limit of {} bytes; is a quote not closed?",
      line_, ends_.size() + 1, kLongestCsvRow);
  text_.append(unread_.data(), count);
  unread_.remove_prefix(count);
}

void CsvRecords::read_quoted() {
  has_quotes_ = true;
  while (true) {
    require(has_more(), "line {}, column {}: a quote is never closed", line_, ends_.size() + 1);
    const size_t run = std::min(unread_.find('"'), unread_.size());
    next_line_ += std::count(unread_.begin(), unread_.begin() + run, '\n');
    take(run);
    if (!take_if('"')) continue;
    if (!has_more() || unread_[0] != '"') break;
    take(1);
  }
  while (separator_ != ' ' && take_if(' ')) continue;
  if (has_more() && unread_[0] != separator_ && unread_[0] != '\n' && unread_[0] != '\r' &&
      unread_[0] != '\x1a' && column_with_stray_quote_ == 0)
    column_with_stray_quote_ = ends_.size() + 1;
}

void CsvRecords::read_row() {
  text_.clear();
  size_t start = 0;
  bool may_open_quote = true;
  const auto end_cell = [&] {
    require(ends_.size() < kMostCsvColumns, "line {} has more than the limit of {} columns", line_,
            kMostCsvColumns);
    ends_.push_back(start = text_.size());
    may_open_quote = true;
  };
  while (has_more()) {
    size_t run = 0;
    while (run < unread_.size() && !is_special_[static_cast<unsigned char>(unread_[run])]) ++run;
    take(run);
    if (unread_.empty()) continue;
    const char special = unread_[0];
    unread_.remove_prefix(1);
    if (special == '\r') take_if('\n');
    if (special == '\r' || special == '\n') break;
    if (special == separator_) {
      end_cell();
    } else if (std::exchange(may_open_quote, false) &&
               text_.find_first_not_of(" \t", start) == std::string::npos) {
      read_quoted();
    } else {
      text_ += special;
    }
  }
  end_cell();
  start = 0;
  for (const size_t end : ends_) {
    cells_.push_back(trim({text_.data() + start, end - start}));
    start = end;
  }
}

// Most rows are ASCII without quotes or padding, and their cells need no copy.
bool CsvRecords::read_simple_row() {
  const char* start = unread_.data();
  const char* const end = start + unread_.size();
  for (const char* at = start; at != end; ++at) {
    if (*at > '"' && *at < 127 && *at != separator_) continue;
    const bool ends_line = *at == '\n' || (*at == '\r' && at + 1 != end && at[1] == '\n');
    if (*at != separator_ && !ends_line) break;
    cells_.emplace_back(start, at - start);
    start = at + 1;
    if (!ends_line) continue;
    unread_.remove_prefix(start - unread_.data() + (*at == '\r' ? 1 : 0));
    return true;
  }
  cells_.clear();
  return false;
}

bool CsvRecords::next() {
  if (!has_more()) return false;
  cells_.clear();
  ends_.clear();
  column_with_stray_quote_ = 0;
  has_quotes_ = false;
  line_ = next_line_++;
  if (!read_simple_row()) read_row();
  width_ = count_of(cells_);
  while (width_ > 0 && cells_[width_ - 1].empty()) --width_;
  return true;
}

std::string_view CsvRecords::typed(int column) const {
  if (ends_.empty()) return cells_[column];
  const size_t start = column == 0 ? 0 : ends_[column - 1];
  return {text_.data() + start, ends_[column] - start};
}

void CsvRecords::expect_sound_quotes() const {
  require(column_with_stray_quote_ == 0,
          "line {}, column {}: text follows a closing quote. Close each quote, and write a quote "
          "inside a cell twice",
          line_, column_with_stray_quote_);
}

}  // namespace lockstep
