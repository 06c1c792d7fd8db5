#pragma once

#include <functional>
#include <optional>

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

/// The graph as it would be without `remat`. Nothing, if it has none.
std::optional<Graph> without_remat(const Graph& graph);

/// When the logits of a softmax are large. It reads shapes alone.
struct ChunkLimits {
  int64_t least_classes = 2048;
  /// A chunk has so many logits and so many rows at least, since it reads all of the weight.
  int64_t elements = 2 << 20;
  int64_t rows = 256;
};
/// Turns a product that makes large logits, with all that follows up to their gradient's products,
/// into a loop over chunks of the rows.
Graph chunk_large_logits(const Graph& graph, const ChunkLimits& limits = {});

using KeepComposite = std::function<bool(const Graph& graph, const Node& node)>;
/// Decomposes every composite that `keep` declines.
Graph expand_composites(const Graph& graph, const KeepComposite& keep);
/// Decomposes the composites with bodies, which matter only until gradients are taken.
Graph inline_calls(const Graph& graph);
/// Leaves only primitives, and prunes.
Graph decompose_all(const Graph& graph);

}  // namespace lockstep
