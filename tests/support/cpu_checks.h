#pragma once

#include "support/testing.h"

namespace lockstep {

/// Holds the CPU, on each instruction set that this machine has, to the reference. Thread counts
/// must not change a bit.
void expect_cpu_matches_reference(const std::string& name, const TracedFunction& function,
                                  const std::vector<Array>& arguments);

/// The same for a function's outputs and gradients, on seeded arguments.
void expect_with_gradients(int seed, const std::vector<Shape>& shapes,
                           const TracedFunction& function);

/// The working memory of a training step, as `explain` gives it. It must be 1 MiB at least.
double planned_mib(Model model, int64_t batch_size);

}  // namespace lockstep
