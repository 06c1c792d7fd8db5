#pragma once

#include <optional>
#include <string_view>

namespace lockstep {

/// A finite number as a spreadsheet shows it, if `decimal_mark` is a point or a comma: with groups
/// of thousands, a currency or percent sign, a minus or brackets, or as TRUE or FALSE.
std::optional<double> parse_number(std::string_view cell, char decimal_mark);
/// With either mark.
bool is_number(std::string_view cell);
/// Empty, or a word for no value such as NA.
bool is_missing(std::string_view cell);
/// The same but for "None" and "-", which are names that a class may well have.
bool is_missing_label(std::string_view cell);

}  // namespace lockstep
