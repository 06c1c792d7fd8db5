#include "data/readers/csv/cells.h"

#include <charconv>
#include <cmath>

#include "data/readers/text.h"

namespace lockstep {
namespace {

using Words = std::initializer_list<std::string_view>;

std::optional<double> parse_plain(std::string_view cell) {
  double value = 0;
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
  if (error != std::errc() || end != cell.data() + cell.size() || !std::isfinite(value))
    return std::nullopt;
  return value;
}

/// Most cells are a few digits, whose value one division rounds correctly.
std::optional<double> parse_short(std::string_view cell, char decimal_mark) {
  constexpr size_t kExactDigits = 15;
  const bool is_negative = cell.starts_with('-');
  if (is_negative) cell.remove_prefix(1);
  if (cell.empty() || cell.size() > kExactDigits) return std::nullopt;
  int64_t digits = 0;
  int64_t divisor = 0;
  for (const char c : cell) {
    if (c >= '0' && c <= '9') {
      digits = digits * 10 + (c - '0');
      divisor *= 10;
    } else if (c == decimal_mark && divisor == 0 && cell.size() > 1) {
      divisor = 1;
    } else {
      return std::nullopt;
    }
  }
  const double value =
      static_cast<double>(digits) / static_cast<double>(std::max<int64_t>(divisor, 1));
  return is_negative ? -value : value;
}

bool drop_prefix(std::string_view& cell, Words words) {
  for (const std::string_view word : words) {
    if (!cell.starts_with(word)) continue;
    cell = trim(cell.substr(word.size()));
    return true;
  }
  return false;
}

bool drop_suffix(std::string_view& cell, Words words) {
  for (const std::string_view word : words) {
    if (!cell.ends_with(word)) continue;
    cell = trim(cell.substr(0, cell.size() - word.size()));
    return true;
  }
  return false;
}

size_t leading_digits(std::string_view cell) {
  size_t count = 0;
  while (count < cell.size() && cell[count] >= '0' && cell[count] <= '9') ++count;
  return count;
}

/// Groups have three digits, or two as in India, and the last always three.
std::optional<double> parse_grouped(std::string_view cell, char decimal_mark) {
  std::string plain(cell.substr(0, leading_digits(cell)));
  cell.remove_prefix(plain.size());
  for (const std::string_view gap :
       {decimal_mark == '.' ? "," : ".", " ", "'", "\u00a0", "\u202f", "\u2009", "\u2019"}) {
    if (!cell.starts_with(gap)) continue;
    if (plain.empty() || plain.size() > 3 || plain[0] == '0') return std::nullopt;
    while (cell.starts_with(gap)) {
      cell.remove_prefix(gap.size());
      const size_t digits = leading_digits(cell);
      plain += cell.substr(0, digits);
      cell.remove_prefix(digits);
      if (digits != 3 && (digits != 2 || !cell.starts_with(gap))) return std::nullopt;
    }
    break;
  }
  if (cell.starts_with(decimal_mark)) {
    plain += '.';
    cell.remove_prefix(1);
  }
  if (plain.empty() || contains(cell, '.')) return std::nullopt;
  return parse_plain(plain.append(cell));
}

}  // namespace

std::optional<double> parse_number(std::string_view cell, char decimal_mark) {
  constexpr size_t kLongestNumber = 400;
  if (const std::optional<double> value = parse_short(cell, decimal_mark)) return value;
  if (cell.empty() || cell.size() > kLongestNumber) return std::nullopt;
  if (!contains(cell, decimal_mark == '.' ? ',' : '.')) {
    if (const std::optional<double> value = parse_plain(cell)) return value;
  }
  if (contains(Words{"TRUE", "True", "true"}, cell)) return 1;
  if (contains(Words{"FALSE", "False", "false"}, cell)) return 0;

  const Words minus = {"-", "\u2212", "\u2013"};
  const Words currency = {"$", "\u20ac", "\u00a3", "\u00a5", "\u20b9"};
  bool has_currency = drop_prefix(cell, currency);
  const bool is_negative =
      (cell.starts_with('(') && drop_suffix(cell, {")"}) && drop_prefix(cell, {"("})) ||
      drop_prefix(cell, minus);
  if (!is_negative) drop_prefix(cell, {"+"});
  has_currency = has_currency || drop_prefix(cell, currency) || drop_suffix(cell, currency);
  const bool is_percent = !has_currency && drop_suffix(cell, {"%"});
  const std::optional<double> value = parse_grouped(cell, decimal_mark);
  if (!value) return value;
  return (is_negative ? -*value : *value) / (is_percent ? 100 : 1);
}

bool is_number(std::string_view cell) { return parse_number(cell, '.') || parse_number(cell, ','); }

bool is_missing(std::string_view cell) {
  return cell.size() <= 4 &&
         contains(Words{"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "--"},
                  fold_case(cell));
}

bool is_missing_label(std::string_view cell) {
  return is_missing(cell) && fold_case(cell) != "none" && cell != "-";
}

}  // namespace lockstep
