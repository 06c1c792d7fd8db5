#pragma once

#include <functional>
#include <stdexcept>
#include <string>

namespace lockstep {

/// What the library throws. The message names the cause and the values.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using WarningHandler = std::function<void(const std::string& message)>;

/// Sends warnings to `handler` and returns the previous one. An empty handler means standard error.
WarningHandler set_warning_handler(WarningHandler handler);

}  // namespace lockstep
