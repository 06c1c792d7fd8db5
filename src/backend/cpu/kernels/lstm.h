#pragma once

#include "backend/cpu/kernel.h"

// The two kinds of LSTM kernel, between which `plan_lstm` chooses. Each plans a layer or its
// gradient.
namespace lockstep::cpu {

/// The units fill the lanes. It runs the recurrence alone; the input's projection is a matmul.
Kernel plan_wide_lstm(const Graph& graph, const Node& node, const Planning& planning);

/// Whether the node is a layer, or its gradient, with too few units to fill the lanes.
bool is_narrow_lstm(const Graph& graph, const Node& node);
/// The batch fills the lanes. It runs the whole layer.
Kernel plan_narrow_lstm(const Graph& graph, const Node& node, const Planning& planning);

}  // namespace lockstep::cpu
