#pragma once

#include "backend/cpu/kernel.h"

namespace lockstep::cpu {

/// The value of a constant, or of a broadcast of one that is too small to be worth a kernel.
std::optional<Array> known_value(const Graph& graph, ValueId value);

/// The kernels of a lowered graph, in the order to run them.
std::vector<Kernel> select_kernels(const Graph& graph, Planning planning);

}  // namespace lockstep::cpu
