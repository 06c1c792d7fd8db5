#pragma once

#include <string>

#include "backend/cpu/cost_model.h"
#include "backend/cpu/simd/panel.h"
#include "backend/cpu/threads/machine.h"

namespace lockstep::cpu {

/// For each of `batch` matrices, c (rows x columns) = a (rows x depth) * b (depth x columns).
struct MatMulProblem {
  int64_t batch = 1, rows = 1, columns = 1, depth = 1;
  bool transpose_a = false;
  bool transpose_b = false;
  /// Whether b stays the same over many runs, as a weight does in a loop.
  bool is_b_fixed = false;
  /// Whether b is a frozen weight, and there is memory to keep it packed from step to step.
  bool may_keep_b = false;
  /// Whether parts of the depth may be summed apart, and added afterwards.
  bool may_split_depth = false;
  /// Whether a exists only as it is packed.
  bool is_a_gathered = false;
};

/// How a matmul is blocked and shared. Only `depth_parts` bears on the result's bits, and it
/// depends on the problem alone. Depths count words, each of which holds two bfloat16.
struct MatMulConfig {
  enum class Packing : std::uint8_t { None, PerBlock, Once };
  /// What lies side by side in the copy.
  enum class APacking : std::uint8_t { None, Rows, Columns };

  /// A task makes so many rows and columns of c, from one part of the depth.
  int64_t task_rows = 0, task_columns = 0, depth_parts = 1;
  /// It goes through b in blocks that stay in the cache, and with each through its rows of a.
  int64_t block_depth = 0, block_columns = 0, block_rows = 0;
  /// Whether the operands are too large for the cache, so that each block fetches the next.
  bool fetches_blocks = false;
  /// Whether b is copied into panels, which the micro-kernel reads in order.
  Packing b_packing = Packing::None;
  APacking a_packing = APacking::None;
  /// 1 if it is too small to share.
  int threads = 1;
};

MatMulConfig choose_matmul_config(const MatMulProblem& problem, const PanelOps& ops,
                                  const CacheSizes& caches, int threads);

Loop loop_of(const MatMulProblem& problem, const MatMulConfig& config, const PanelOps& ops);

/// Such as "tasks of 128x64, blocks of 784x64, b packed per block".
std::string to_string(const MatMulConfig& config);

}  // namespace lockstep::cpu
