#include "data/readers/text_file.h"

#include <cerrno>

#include "core/fail.h"
#include "data/readers/text.h"
#include "io/limits.h"

namespace lockstep {
namespace {

using namespace std::string_view_literals;

constexpr size_t kTextPiece = 1 << 16;

std::optional<const char*> marked_encoding(std::string_view start) {
  if (start.starts_with("\xef\xbb\xbf")) return "UTF-8";
  if (start.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (start.starts_with("\0\0\xfe\xff"sv)) return "UTF-32BE";
  if (start.starts_with("\xff\xfe")) return "UTF-16LE";
  if (start.starts_with("\xfe\xff")) return "UTF-16BE";
  return std::nullopt;
}

}  // namespace

TextFile::TextFile(const std::string& path, std::string encoding)
    : TextFile(open_maybe_gzipped(path), most_expanded(open_random(path)->size()),
               std::move(encoding)) {}

TextFile::TextFile(std::unique_ptr<ByteStream> stream, uint64_t most_bytes, std::string encoding)
    : stream_(std::move(stream)),
      most_(most_bytes),
      encoding_(std::move(encoding)),
      converter_(nullptr, iconv_close),
      raw_(4, '\0') {
  raw_.resize(stream_->read_up_to(raw_.data(), raw_.size()));
  require(raw_ != "PK\3\4" && raw_ != "\xd0\xcf\x11\xe0",
          "it is a workbook or an archive; save the sheet as CSV");
  encoding_ = marked_encoding(raw_).value_or(encoding_.c_str());
  iconv_t converter = iconv_open("UTF-8", encoding_.c_str());
  require(reinterpret_cast<std::intptr_t>(converter) != -1,
          "there is no encoding {}; `iconv -l` lists those of this system", in_quotes(encoding_));
  converter_.reset(converter);
}

void TextFile::convert(bool is_at_end) {
  piece_.resize(4 * raw_.size() + 16);
  char* from = raw_.data();
  char* to = piece_.data();
  size_t left = raw_.size();
  size_t room = piece_.size();
  const bool has_stopped = iconv(converter_.get(), &from, &left, &to, &room) == SIZE_MAX;
  has_met_bad_bytes_ = has_stopped && (errno == EILSEQ || (errno == EINVAL && is_at_end));
  // Some encodings hold a letter back, in case an accent follows.
  if (is_at_end && left == 0) iconv(converter_.get(), nullptr, nullptr, &to, &room);
  raw_.erase(0, raw_.size() - left);
  piece_.resize(piece_.size() - room);
  if (const size_t zero = piece_.find('\0'); zero != std::string::npos) {
    piece_.resize(zero);
    has_met_bad_bytes_ = true;
  }
}

std::string_view TextFile::read_piece() {
  piece_.clear();
  for (bool is_at_end = false; piece_.empty() && !is_at_end && !has_met_bad_bytes_;) {
    const size_t kept = raw_.size();
    raw_.resize(kept + kTextPiece);
    raw_.resize(kept + stream_->read_up_to(raw_.data() + kept, kTextPiece));
    read_ += raw_.size() - kept;
    require(read_ <= most_, "it expands past the limit of {} bytes; save it without compression",
            most_);
    is_at_end = raw_.size() == kept;
    convert(is_at_end);
  }
  require(!piece_.empty() || !has_met_bad_bytes_,
          "line {} is not {} text. If this is a text file, give its encoding, as in --encoding "
          "windows-1252 or --encoding utf-16le",
          1 + std::max(line_feeds_, returns_), encoding_);
  for (size_t at = 0; (at = piece_.find('\n', at)) != std::string::npos; ++at) ++line_feeds_;
  for (size_t at = 0; (at = piece_.find('\r', at)) != std::string::npos; ++at) ++returns_;
  return piece_;
}

}  // namespace lockstep
