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
  /// Whether parts of the depth may be summed apart, and added afterwards.
  bool may_split_depth = false;
};

/// How a matmul is blocked and shared. Only `depth_parts` bears on the result's bits, and it
/// depends on the problem alone.
struct MatMulConfig {
  enum class Packing : std::uint8_t { None, PerBlock, Once };

  /// A task makes so many rows and columns of c, from one part of the depth.
  int64_t task_rows = 0, task_columns = 0, depth_parts = 1;
  /// It goes through b in blocks that stay in the cache.
  int64_t block_depth = 0, block_columns = 0;
  /// Whether b is copied into panels, which the micro-kernel reads in order.
  Packing b_packing = Packing::None;
  /// Whether a task copies its rows of a transposed a.
  bool packs_a = false;
  /// 1 if it is too small to share.
  int threads = 1;
};

MatMulConfig choose_matmul_config(const MatMulProblem& problem, const PanelOps& ops,
                                  const CacheSizes& caches, int threads);

Loop loop_of(const MatMulProblem& problem, const MatMulConfig& config, const PanelOps& ops);

/// Such as "tasks of 128x64, blocks of 784x64, b packed per block".
std::string to_string(const MatMulConfig& config);

}  // namespace lockstep::cpu
