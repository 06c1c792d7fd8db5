#pragma once

#include <set>

#include "graph/graph.h"

namespace lockstep {

/// What `shard` knows of a parameter.
struct ShardedParameter {
  /// Whether each replica holds only its part.
  bool is_part = false;
  /// Whether it differs between replicas, as their rows of the batch do.
  bool varies = false;
  /// Whether it depends on the batch.
  bool is_data = false;
};

struct ShardPlan {
  int replicas = 1;
  std::vector<ShardedParameter> parameters{};
  /// For each result, whether a replica gives only its part.
  std::vector<bool> results{};
  /// A sum over the replicas with so many elements is a gradient, of which each needs its part.
  std::set<int64_t> scattered_sizes{};
};

/// Rewrites a replica's graph, before its all-reduces are merged, for values that are held in
/// parts. Elementwise ops and full reductions work on the parts. Any other op gathers first.
Graph shard(const Graph& graph, const ShardPlan& plan);

/// For each value of a replica's graph, whether it may differ between replicas.
std::vector<bool> find_varying(const Graph& graph, const std::vector<bool>& parameters);
/// The same for the parameters of bodies, from their operands: a carry varies if it ever does.
std::vector<bool> find_varying(const BodySpec& spec, std::vector<bool> operands);

}  // namespace lockstep
