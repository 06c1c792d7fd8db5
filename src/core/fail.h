#pragma once

#include <fmt/core.h>
// Until version 11, the lighter header could format too.
#if FMT_VERSION >= 110000
#include <fmt/format.h>
#endif

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "lockstep/array.h"
#include "lockstep/error.h"

namespace lockstep {

namespace detail {

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (std::is_arithmetic_v<T> || std::is_convertible_v<T, std::string_view>) {
    return (value);
  } else {
    return to_string(value);
  }
}

template <class... Values>
std::string format_printable(std::string_view format, const Values&... values) {
  return fmt::vformat(format, fmt::make_format_args(values...));
}

}  // namespace detail

/// fmt::format, for anything that has a `to_string` too.
template <class... Values>
std::string text(std::string_view format, const Values&... values) {
  return detail::format_printable(format, detail::printable(values)...);
}

template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view format, const Values&... values) {
  throw Error(text(format, values...));
}

template <class... Values>
void require(bool condition, std::string_view format, const Values&... values) {
  if (!condition) fail(format, values...);
}

/// Runs `action`, and puts `context` before the message of an Error that it throws.
template <class Action>
decltype(auto) with_context(const std::string& context, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(context + ": " + error.what());
  }
}

void warn(const std::string& message);

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string joined;
  bool first = true;
  for (const auto& item : items) {
    if (!std::exchange(first, false)) joined += separator;
    joined += text("{}", item);
  }
  return joined;
}

}  // namespace lockstep
