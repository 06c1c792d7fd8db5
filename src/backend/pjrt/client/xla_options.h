#pragma once

#include <variant>

#include "backend/device.h"
#include "backend/pjrt/platform.h"

namespace lockstep::pjrt {

/// One of XLA's flags, set for one program.
struct XlaOption {
  std::string_view name;
  std::variant<bool, int64_t, std::string_view> value;
  /// Whether it only serves speed, so that a program which fails with it is tried without.
  bool is_tuning = true;
  /// What the user is told if the plugin does not know it.
  std::string_view if_unknown{};
};

/// Leaves out those that the user has set in XLA_FLAGS or LIBTPU_INIT_ARGS.
std::vector<XlaOption> choose_xla_options(const Program& program, int replicas, Platform platform);

/// Whether the text has this name, and not only a longer one that starts with it.
bool mentions_option(std::string_view words, std::string_view name);

}  // namespace lockstep::pjrt
