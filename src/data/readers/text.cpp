#include "data/readers/text.h"

#include <array>
#include <clocale>
#include <cwctype>

#include "core/fail.h"
#include "io/limits.h"

namespace lockstep {
namespace {

using namespace std::string_view_literals;
using Converter = std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)>;

constexpr size_t kTextPiece = 1 << 16;

Converter open_converter(const char* from, const char* to) {
  iconv_t converter = iconv_open(to, from);
  require(reinterpret_cast<std::intptr_t>(converter) != -1, "this system cannot decode {}", from);
  return {converter, iconv_close};
}

/// Converts as much as it can, and leaves the rest in `input`.
std::string convert_text(const Converter& converter, std::string_view& input) {
  std::string output(4 * input.size(), '\0');
  char* from = const_cast<char*>(input.data());
  char* to = output.data();
  size_t left = input.size();
  size_t room = output.size();
  iconv(converter.get(), &from, &left, &to, &room);
  input.remove_prefix(input.size() - left);
  output.resize(output.size() - room);
  return output;
}

/// By the byte order mark, or by the zeros of a first character that is Latin.
const char* wide_encoding(std::string_view start) {
  if (start.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (start.starts_with("\0\0\xfe\xff"sv)) return "UTF-32BE";
  if (start.size() < 2) return nullptr;
  if (start.starts_with("\xff\xfe") || (start[0] != 0 && start[1] == 0)) return "UTF-16LE";
  if (start.starts_with("\xfe\xff") || (start[0] == 0 && start[1] != 0)) return "UTF-16BE";
  return nullptr;
}

bool is_ascii(std::string_view bytes) {
  return std::all_of(bytes.begin(), bytes.end(), [](unsigned char byte) { return byte < 128; });
}

}  // namespace

TextFile::TextFile(const std::string& path)
    : stream_(open_maybe_gzipped(path)),
      most_(most_expanded(open_random(path)->size())),
      converter_(nullptr, iconv_close),
      raw_(4, '\0') {
  raw_.resize(stream_->read_up_to(raw_.data(), raw_.size()));
  if (const char* encoding = wide_encoding(raw_)) converter_ = open_converter(encoding, "UTF-8");
}

std::string_view TextFile::read_piece() {
  const size_t kept = raw_.size();
  raw_.resize(kept + kTextPiece);
  raw_.resize(kept + stream_->read_up_to(raw_.data() + kept, kTextPiece));
  read_ += raw_.size() - kept;
  require(read_ <= most_, "it expands past the limit of {} bytes; save it without compression",
          most_);
  if (!converter_) {
    piece_.swap(raw_);
    raw_.clear();
    return piece_;
  }
  std::string_view rest = raw_;
  piece_ = convert_text(converter_, rest);
  require(rest.empty() || !piece_.empty(), "its UTF-16 or UTF-32 text is damaged");
  raw_.erase(0, raw_.size() - rest.size());
  return piece_;
}

std::string to_utf8(std::string_view bytes) {
  if (is_ascii(bytes)) return std::string(bytes);
  thread_local const Converter checker = open_converter("UTF-8", "UTF-32LE");
  std::string_view rest = bytes;
  convert_text(checker, rest);
  if (rest.empty()) return std::string(bytes);
  std::string known(bytes);
  // Windows-1252 has no character for these.
  for (char& byte : known) byte = contains("\x81\x8d\x8f\x90\x9d"sv, byte) ? '?' : byte;
  thread_local const Converter windows = open_converter("WINDOWS-1252", "UTF-8");
  return convert_text(windows, rest = known);
}

std::string_view trim(std::string_view utf8) {
  const auto is_visible = [](char byte) { return byte > ' ' && byte < 127; };
  for (size_t before = 0; before != utf8.size();) {
    if (is_visible(utf8.front()) && is_visible(utf8.back())) break;
    before = utf8.size();
    for (const std::string_view space :
         {" ", "\t", "\r", "\n", "\x1a", "\u00a0", "\u202f", "\u200b", "\u3000", "\ufeff"}) {
      if (utf8.starts_with(space)) utf8.remove_prefix(space.size());
      if (utf8.ends_with(space)) utf8.remove_suffix(space.size());
    }
    if (utf8.empty()) break;
  }
  return utf8;
}

std::string fold_case(std::string_view utf8) {
  static const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  std::string folded = to_utf8(utf8);
  for (char& c : folded) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  if (unicode == nullptr || is_ascii(folded)) return folded;
  thread_local const Converter widener = open_converter("UTF-8", "WCHAR_T");
  thread_local const Converter narrower = open_converter("WCHAR_T", "UTF-8");
  std::string_view rest = folded;
  std::string wide = convert_text(widener, rest);
  for (size_t i = 0; i < wide.size(); i += sizeof(wchar_t)) {
    wchar_t letter = 0;
    std::memcpy(&letter, &wide[i], sizeof letter);
    letter = static_cast<wchar_t>(towlower_l(letter, unicode));
    std::memcpy(&wide[i], &letter, sizeof letter);
  }
  return convert_text(narrower, rest = wide);
}

std::string name_key(std::string_view name) {
  std::string key = fold_case(trim(name));
  // A hyphen at either end is a sign, as in the grade "B-".
  for (size_t i = 1; i + 1 < key.size(); ++i) key[i] = contains("-_\r\n"sv, key[i]) ? ' ' : key[i];
  key.erase(std::unique(key.begin(), key.end(), [](char a, char b) { return a == ' ' && b == a; }),
            key.end());
  return key;
}

std::optional<int> NameIndex::find(std::string_view name) const {
  if (const auto equal = by_name_.find(name); equal != by_name_.end()) return equal->second;
  const auto alike = by_key_.find(name_key(name));
  return alike == by_key_.end() ? std::nullopt : alike->second;
}

NameIndex::NameIndex(const std::vector<std::string>& names) {
  for (int i = 0; i < count_of(names); ++i) {
    by_name_.emplace(names[i], i);
    const auto [entry, is_new] = by_key_.emplace(name_key(names[i]), i);
    if (!is_new) entry->second.reset();
  }
}

std::string in_quotes(std::string_view bytes) {
  constexpr size_t kLongest = 60;
  std::string shown = to_utf8(bytes);
  if (shown.size() > kLongest) {
    size_t end = kLongest;
    while ((static_cast<unsigned char>(shown[end]) & 0xc0U) == 0x80) --end;
    shown = shown.substr(0, end) + "...";
  }
  for (char& c : shown) c = static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  return '"' + shown + '"';
}

std::string list_names(const std::vector<std::string>& names) {
  constexpr size_t kMost = 30;
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(kMost, names.size()); ++i) shown.push_back(in_quotes(names[i]));
  return join(shown) + (names.size() > kMost ? text(" and {} more", names.size() - kMost) : "");
}

}  // namespace lockstep
