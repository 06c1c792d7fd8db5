#pragma once

#include <functional>

#include "graph/graph.h"

// Each pass keeps a graph's parameters and results, in order.
namespace lockstep {

/// Applies algebraic identities, merges repeated nodes and drops unused ones.
Graph simplify(const Graph& graph);

/// As `simplify`, which changes no bit, but also takes factors out of sums.
Graph simplify_sums(const Graph& graph);

/// Drops unused nodes, and the unused outputs of bodies. What the first `urgent_results` results
/// need moves to the front.
Graph prune(const Graph& graph, int urgent_results = 0);

using KeepComposite = std::function<bool(const Graph& graph, const Node& node)>;
/// Decomposes every composite that `keep` declines.
Graph expand_composites(const Graph& graph, const KeepComposite& keep);
/// Decomposes the composites with bodies, which matter only until gradients are taken.
Graph inline_calls(const Graph& graph);
/// Leaves only primitives, and prunes.
Graph decompose_all(const Graph& graph);

}  // namespace lockstep
