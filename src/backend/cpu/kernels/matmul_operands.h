#pragma once

#include "backend/cpu/kernel.h"
#include "backend/cpu/kernels/matmul_config.h"

namespace lockstep::cpu {

/// The micro-kernel for a product with this first operand, and the packing of `operand`.
const PanelOps& panel_ops_for(const Graph& graph, const Node& product, ValueId operand);

/// The windows of some images as a matrix that is never stored. It has a row for each window, and a
/// column for each tap and channel.
struct Patches {
  /// Packs `depth` rows from `first_row` on, and `columns` from `first_column` on. It may write a
  /// vector past the end of each. `offsets` is scratch for `depth` numbers.
  void pack(const PanelOps& ops, const void* images, int64_t first_row, int64_t depth,
            int64_t first_column, int64_t columns, int64_t* offsets, float* packed,
            int64_t packed_step) const;

  Window window;
  int64_t channels;
};

/// A node that is a matmul, or that can run as one.
struct MatMulOperands {
  MatMulOperands(const Graph& graph, const Node& node, const Epilogue& epilogue,
                 const Planning& planning);

  int64_t a_step() const { return problem.transpose_a ? problem.rows : problem.depth; }
  int64_t b_step() const { return problem.transpose_b ? problem.depth : problem.columns; }
  int64_t a_offset(int64_t matrix, int64_t row, int64_t k) const {
    return matrix * problem.rows * problem.depth +
           (problem.transpose_a ? k * a_step() + row : row * a_step() + k);
  }
  int64_t b_offset(int64_t matrix, int64_t k, int64_t column) const {
    return matrix * problem.depth * problem.columns +
           (problem.transpose_b ? column * b_step() + k : k * b_step() + column);
  }

  ValueId a, b;
  MatMulProblem problem;
  /// Set if a is the transpose of these.
  std::optional<Patches> patches;
};

/// Nothing, unless the product has so few rows that reading b is most of its work.
std::optional<Kernel> plan_thin_matmul(const Graph& graph, const Node& node,
                                       const MatMulOperands& operands, const Epilogue& epilogue,
                                       int threads);

}  // namespace lockstep::cpu
