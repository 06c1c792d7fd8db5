#pragma once

#include <vector>

#include "backend/replica_group.h"
#include "graph/graph.h"

// The oracle: it runs a graph node by node, each with its plain kernel.
namespace lockstep::reference {

/// Runs a graph, with its composites decomposed.
std::vector<Array> evaluate(const Graph& graph, const std::vector<Array>& arguments);
/// Runs a graph of primitives.
std::vector<Array> interpret(const Graph& graph, const std::vector<Array>& arguments,
                             const ReplicaGroup::Member& replica = {});

}  // namespace lockstep::reference
