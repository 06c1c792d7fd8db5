#include "data/readers/csv/numeric_header.h"

#include <cmath>
#include <set>

#include "core/numbers.h"
#include "data/readers/csv/cells.h"

namespace lockstep {
namespace {

using Cells = std::vector<std::string>;

std::vector<double> numbers_among(const Cells& cells) {
  std::vector<double> numbers;
  for (const std::string& cell : cells) {
    std::optional<double> number = parse_number(cell, '.');
    if (!number) number = parse_number(cell, ',');
    if (number) numbers.push_back(*number);
  }
  return numbers;
}

/// Evenly spaced, or too many in order for chance.
bool forms_a_scale(const std::vector<double>& numbers) {
  if (numbers.size() < 3) return false;
  const double step = numbers[1] - numbers[0];
  for (size_t i = 1; i < numbers.size(); ++i) {
    const double gap = numbers[i] - numbers[i - 1];
    if (gap * step <= 0 || (numbers.size() < 8 && std::abs(gap / step - 1) > 1e-6)) return false;
  }
  return true;
}

bool counts_from(int start, const std::vector<double>& numbers) {
  return std::all_of(numbers.begin(), numbers.end(), [&](double n) { return n == start++; });
}

/// A whole number above fractions, or a number far from all those below it.
bool stands_out(const std::string& cell, const Cells& column) {
  const std::vector<double> own = numbers_among({cell});
  const std::vector<double> others = numbers_among(column);
  if (own.empty() || others.empty()) return false;
  const auto has_mark = [](const std::string& text) {
    return text.find_first_of(".,") != std::string::npos;
  };
  if (!has_mark(cell) && std::all_of(column.begin(), column.end(), has_mark)) return true;
  const auto [least, most] = std::minmax_element(others.begin(), others.end());
  // Few rows tell little of a column's range.
  const double reach = std::max(*most - *least, 1.0) * (others.size() < 10 ? 20 : 3);
  return own[0] < *least - reach || own[0] > *most + reach;
}

}  // namespace

bool may_be_numeric_header(const Cells& first, const std::vector<Cells>& below) {
  const std::vector<double> numbers = numbers_among(first);
  const bool are_distinct = std::set(numbers.begin(), numbers.end()).size() == numbers.size();
  if (below.empty() || !are_distinct) return false;
  // As pandas names the columns of an array, after that of its row numbers.
  const bool are_all_numbers = numbers.size() + (first[0].empty() ? 1 : 0) == first.size();
  if (are_all_numbers && counts_from(0, numbers)) return true;
  const auto is_scale = [](const Cells& row) { return forms_a_scale(numbers_among(row)); };
  if (forms_a_scale(numbers) && !std::all_of(below.begin(), below.end(), is_scale)) return true;
  size_t outstanding = 0;
  for (size_t i = 0; i < first.size(); ++i) {
    Cells column;
    for (const Cells& row : below) {
      if (i < row.size() && is_number(row[i])) column.push_back(row[i]);
    }
    outstanding += stands_out(first[i], column) ? 1 : 0;
  }
  return 2 * outstanding > numbers.size();
}

}  // namespace lockstep
