#pragma once

#include "graph/trace.h"

// How every op with bodies is traced. What a function uses from outside becomes an operand, and a
// cell that it writes becomes an operand and an output, so the graphs themselves are pure.
namespace lockstep {

struct TracedBodies {
  /// One for each function. Parameters: the written cells, the arguments, then `captured`.
  /// Results: the written cells, then the function's own.
  std::vector<Graph> graphs;
  std::vector<Cell> written;
  /// The cells that were only read come first.
  TensorList captured;
  int read_cells = 0;

  int cells() const { return count_of(written); }
  /// With the graphs, and nothing else set.
  BodySpec spec() const;
  /// Reads the cells as they are now.
  TensorList operands(const TensorList& arguments) const;
  /// Writes the first outputs to the cells, and returns the others.
  TensorList conclude(const TensorList& outputs) const;
};

/// Traces each function once. Each sees the cells as they are before all of them.
TracedBodies trace_bodies(const Types& arguments, const std::vector<TracedFunction>& functions);

}  // namespace lockstep
