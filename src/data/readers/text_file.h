#pragma once

#include <iconv.h>

#include "io/file.h"

namespace lockstep {

/// A text file as UTF-8, gzipped or not.
class TextFile {
 public:
  /// A byte order mark overrules `encoding`.
  TextFile(const std::string& path, std::string encoding);
  /// `most_bytes` limits what a compressed stream may expand to.
  TextFile(std::unique_ptr<ByteStream> stream, uint64_t most_bytes, std::string encoding);

  /// Empty at the end. Throws once it has given all the text before bytes that are none.
  std::string_view read_piece();

 private:
  void convert(bool is_at_end);

  std::unique_ptr<ByteStream> stream_;
  uint64_t most_;
  uint64_t read_ = 0;
  std::string encoding_;
  std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> converter_;
  std::string raw_;
  std::string piece_;
  bool has_met_bad_bytes_ = false;
  /// Lines may end in either, or in both.
  int64_t line_feeds_ = 0;
  int64_t returns_ = 0;
};

}  // namespace lockstep
