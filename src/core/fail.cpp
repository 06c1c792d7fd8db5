#include "core/fail.h"

#include <algorithm>
#include <cstdio>
#include <mutex>

#include "lockstep/group.h"

namespace lockstep {
namespace {

std::mutex warning_mutex;
WarningHandler warning_handler;

}  // namespace

WarningHandler set_warning_handler(WarningHandler handler) {
  const std::scoped_lock lock(warning_mutex);
  return std::exchange(warning_handler, std::move(handler));
}

void warn(const std::string& message) {
  std::unique_lock lock(warning_mutex);
  const WarningHandler handler = warning_handler;
  lock.unlock();
  if (handler) {
    handler(message);
  } else {
    std::fputs(("warning: " + message + "\n").c_str(), stderr);
  }
}

namespace detail {

void throw_not_single(std::size_t size) {
  fail("expected one array or tensor, got a group of {}", size);
}

void throw_no_index(std::size_t index, std::size_t size) {
  fail("index {} is outside a group of {}", index, size);
}

std::size_t index_of_name(const std::vector<std::string>& names, std::string_view name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end())
    fail("no member is named \"{}\"; the names are [{}]", name, join(names));
  return found - names.begin();
}

}  // namespace detail
}  // namespace lockstep
