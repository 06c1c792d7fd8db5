#pragma once

#include <iconv.h>

#include <map>
#include <optional>

#include "io/file.h"

namespace lockstep {

/// A text file as UTF-8, from UTF-16 or UTF-32 if it is in those. Other bytes pass as they are.
class TextFile {
 public:
  explicit TextFile(const std::string& path);

  /// Empty at the end.
  std::string_view read_piece();

 private:
  std::unique_ptr<ByteStream> stream_;
  uint64_t most_;
  uint64_t read_ = 0;
  std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> converter_;
  std::string raw_;
  std::string piece_;
};

/// Text that is not UTF-8 is taken to be Windows-1252.
std::string to_utf8(std::string_view bytes);
/// UTF-8 without the spaces around it, the invisible and unbreakable ones included.
std::string_view trim(std::string_view utf8);
std::string fold_case(std::string_view utf8);

/// What names share that differ only in letter case, spaces, underscores or hyphens.
std::string name_key(std::string_view name);

class NameIndex {
 public:
  explicit NameIndex(const std::vector<std::string>& names);
  /// The place of the name that is equal, or else of the only one with the same key.
  std::optional<int> find(std::string_view name) const;

 private:
  std::map<std::string, int, std::less<>> by_name_;
  std::map<std::string, std::optional<int>> by_key_;
};

// For messages: shortened, and with no control characters.
std::string in_quotes(std::string_view bytes);
std::string list_names(const std::vector<std::string>& names);

}  // namespace lockstep
