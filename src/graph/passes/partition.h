#pragma once

#include "graph/graph.h"

namespace lockstep {

/// How a batch is dealt to replicas: in order, `per_replica` rows each. Places past the end of the
/// batch hold copies of its last row.
struct BatchSplit {
  int64_t rows = 1;
  int replicas = 1;

  int64_t per_replica() const { return ceil_div(rows, replicas); }
  bool is_padded() const { return rows % replicas != 0; }
};

/// Turns a graph of the whole batch into the graph that each replica runs. The parameters that
/// `is_split` marks shrink to a replica's rows. Every result stays whole, and equal on all
/// replicas. Each all-reduce has one operand.
Graph partition(const Graph& graph, const std::vector<bool>& is_split, const BatchSplit& split);

/// Delays all-reduces until nothing else can run, and merges those that wait together.
Graph bucket_all_reduces(const Graph& graph);

}  // namespace lockstep
