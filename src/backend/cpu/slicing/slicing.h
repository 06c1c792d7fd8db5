#pragma once

#include "graph/graph.h"

// Runs of nodes that treat the rows of the batch apart become one Sliced node. A thread then
// takes a few rows through all of them, and what passes between them never leaves its cache.
namespace lockstep::cpu {

/// The cost model. It reads shapes alone, so that every run sums in the same order.
struct SlicingLimits {
  /// A batch is cut into at least so many slices. A smaller one is not sliced.
  int64_t least_slices = 8;
  /// A run of nodes whose values are all smaller stays in the cache as it is. Down to a quarter of
  /// this it is still sliced, if the batch is large and its sums are small.
  int64_t least_elements = 64 << 10;
  /// The largest value of one slice should have about so many elements.
  int64_t slice_elements = 16 << 10;
  /// Each slice reads all of a weight, so larger ones need `product_rows` rows in each product.
  int64_t small_weight = 32 << 10;
  int64_t product_rows = 64;
  /// Without a product, fusion alone keeps values in the cache.
  bool needs_product = true;
  /// Each run of slices keeps its own copy of a sum, such as a weight's gradient. A matmul by a
  /// larger weight runs whole, and so does its gradient.
  int64_t largest_sum = 256 << 10;
};

struct BatchParameters {
  int64_t rows = 0;
  /// The parameters from this one on are feeds.
  int first = 0;
};

/// The graph must hold no composite but those with kernels, and SliceMean.
Graph slice_batch(const Graph& graph, const BatchParameters& batch, const SlicingLimits& limits);

}  // namespace lockstep::cpu
