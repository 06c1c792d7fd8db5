#include "data/readers/text.h"

#include <utf8proc.h>

#include <array>
#include <cstdlib>
#include <functional>
#include <memory>

#include "core/fail.h"

namespace lockstep {
namespace {

using namespace std::string_view_literals;

const utf8proc_uint8_t* code_units(std::string_view bytes) {
  return reinterpret_cast<const utf8proc_uint8_t*>(bytes.data());
}

bool is_ascii(std::string_view bytes) {
  return std::all_of(bytes.begin(), bytes.end(), [](unsigned char byte) { return byte < 128; });
}

/// A byte that is not UTF-8, as a file's name may have, becomes the replacement character.
template <class Change>
std::string map_characters(std::string_view bytes, const Change& change) {
  std::string mapped;
  while (!bytes.empty()) {
    utf8proc_int32_t character = 0;
    const utf8proc_ssize_t size =
        utf8proc_iterate(code_units(bytes), std::ssize(bytes), &character);
    bytes.remove_prefix(size > 0 ? size : 1);
    std::array<utf8proc_uint8_t, 4> units{};
    mapped.append(reinterpret_cast<const char*>(units.data()),
                  utf8proc_encode_char(size > 0 ? change(character) : 0xfffd, units.data()));
  }
  return mapped;
}

std::string normal_form(std::string_view utf8, int options) {
  if (is_ascii(utf8)) return std::string(utf8);
  utf8proc_uint8_t* units = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(code_units(utf8), std::ssize(utf8), &units,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | options));
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(units, std::free);
  if (size < 0) fail("{}: {}", in_quotes(utf8), std::string(utf8proc_errmsg(size)));
  return {reinterpret_cast<const char*>(units), static_cast<size_t>(size)};
}

}  // namespace

bool is_utf8(std::string_view bytes) { return map_characters(bytes, std::identity()) == bytes; }

std::string composed(std::string_view utf8) { return normal_form(utf8, 0); }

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

std::string fold_case(std::string_view bytes) { return map_characters(bytes, utf8proc_tolower); }

std::string name_key(std::string_view name) {
  std::string key = fold_case(normal_form(trim(name), UTF8PROC_COMPAT));
  // A hyphen at either end is a sign, as in the grade "B-".
  for (size_t i = 1; i + 1 < key.size(); ++i) key[i] = contains("-_\r\n"sv, key[i]) ? ' ' : key[i];
  key.erase(std::unique(key.begin(), key.end(), [](char a, char b) { return a == ' ' && b == a; }),
            key.end());
  return key;
}

std::optional<int> NameIndex::find(std::string_view name) const {
  if (const auto equal = by_name_.find(composed(name)); equal != by_name_.end())
    return equal->second;
  const auto alike = by_key_.find(name_key(name));
  return alike == by_key_.end() ? std::nullopt : alike->second;
}

NameIndex::NameIndex(const std::vector<std::string>& names) {
  for (int i = 0; i < count_of(names); ++i) {
    by_name_.emplace(composed(names[i]), i);
    const auto [entry, is_new] = by_key_.emplace(name_key(names[i]), i);
    if (!is_new) entry->second.reset();
  }
}

std::string in_quotes(std::string_view bytes) {
  constexpr size_t kLongest = 60;
  std::string shown = map_characters(bytes.substr(0, 2 * kLongest), std::identity());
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
