#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/numbers.h"

namespace lockstep {

struct ChildLimits {
  /// Of processor time.
  uint64_t seconds;
  /// Beyond what this process has.
  uint64_t memory;
};

/// Runs `work` in a copy of this process that can open no file, and returns its result. Returns
/// nothing if it throws, crashes or passes a limit. The copy has no other threads, so `work` must
/// need no lock that they might hold.
std::optional<std::string> run_in_child(const ChildLimits& limits,
                                        const std::function<std::string()>& work);

}  // namespace lockstep
