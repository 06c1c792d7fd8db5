#pragma once

#include "backend/device.h"

namespace lockstep {

/// A second program, which runs before each step and changes nothing. It computes what the step
/// prints, and where a NaN comes from. So the step's own program and bits stay as they are, and a
/// step that fails has still printed.
struct Probe {
  /// Its outputs are those for `write_prints`, and last the origin of a NaN, or 0.
  Program program;
  std::vector<std::string> labels;
  /// An origin's fault code is its number plus this.
  int codes_before_origins = 0;
};

std::unique_ptr<Executable> compile_with_probe(Device& device, const Program& step,
                                               const Probe& probe);

}  // namespace lockstep
