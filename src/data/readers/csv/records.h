#pragma once

#include <array>

#include "data/readers/text.h"
#include "data/readers/text_file.h"

namespace lockstep {

/// Cuts a text file into rows of cells. Lines may end in LF, CRLF or CR.
class CsvRecords {
 public:
  CsvRecords(TextFile file, char separator);
  CsvRecords(const std::string& path, const std::string& encoding, char separator)
      : CsvRecords(TextFile(path, encoding), separator) {}

  /// Moves to the next row, which may be blank. False at the end.
  bool next();
  /// In UTF-8, unquoted and trimmed. They last until the next row.
  const std::vector<std::string_view>& cells() const { return cells_; }
  /// The same with the spaces around it.
  std::string_view typed(int column) const;
  /// The cells up to the last that is not empty.
  int width() const { return width_; }
  /// Whether the line has neither text, nor a separator, nor quotes.
  bool is_empty_line() const { return width_ == 0 && cells_.size() == 1 && !has_quotes_; }
  /// Where the row starts, from 1.
  int64_t line() const { return line_; }
  /// Throws if text follows a closing quote, which may mean that rows were swallowed.
  void expect_sound_quotes() const;

 private:
  bool has_more() { return !unread_.empty() || !(unread_ = file_.read_piece()).empty(); }
  bool take_if(char wanted);
  void take(size_t count);
  bool read_simple_row();
  void read_row();
  void read_quoted();

  TextFile file_;
  char separator_;
  std::array<bool, 256> is_special_{};
  std::string_view unread_;
  int64_t next_line_ = 1;

  std::string text_;
  std::vector<uint32_t> ends_;
  std::vector<std::string_view> cells_;
  int width_ = 0;
  bool has_quotes_ = false;
  int64_t line_ = 0;
  size_t column_with_stray_quote_ = 0;
};

}  // namespace lockstep
