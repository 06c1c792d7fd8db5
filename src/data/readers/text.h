#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/numbers.h"

// Comparing and showing names.
namespace lockstep {

bool is_utf8(std::string_view bytes);
/// Unicode's NFC, in which texts that are the same have the same bytes.
std::string composed(std::string_view utf8);
/// UTF-8 without the spaces around it, the invisible and unbreakable ones included.
std::string_view trim(std::string_view utf8);
std::string fold_case(std::string_view bytes);

/// What names share that differ only in letter case, letter width, spaces, underscores or hyphens.
std::string name_key(std::string_view name);

class NameIndex {
 public:
  explicit NameIndex(const std::vector<std::string>& names);
  /// The place of the name that is the same text, or else of the only one with the same key.
  std::optional<int> find(std::string_view name) const;

 private:
  std::map<std::string, int, std::less<>> by_name_;
  std::map<std::string, std::optional<int>> by_key_;
};

// For messages: shortened, and with no control characters.
std::string in_quotes(std::string_view bytes);
std::string list_names(const std::vector<std::string>& names);

}  // namespace lockstep
