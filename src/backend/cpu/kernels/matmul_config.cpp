#include "backend/cpu/kernels/matmul_config.h"

#include <bit>
#include <cmath>

#include "backend/cpu/kernel.h"
#include "core/fail.h"

namespace lockstep::cpu {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);

/// Whether it is worth blocks of b that fill a part of L2, past which all rows of a then stream.
bool is_large(const MatMulProblem& problem) {
  constexpr int64_t kLeastProducts = 1 << 26;
  return problem.is_a_gathered || problem.rows * problem.columns * problem.depth >= kLeastProducts;
}

/// A weight's gradient sums over batch x time. If its result is too small to feed many threads,
/// they share that sum instead.
int64_t choose_depth_parts(const MatMulProblem& problem) {
  constexpr int64_t kWantedTasks = 128;
  constexpr int64_t kElementsInTask = 24 * 64;
  constexpr int64_t kLeastDepth = 512;
  if (!problem.may_split_depth) return 1;
  const int64_t tasks = ceil_div(problem.batch * problem.rows * problem.columns, kElementsInTask);
  return std::max<int64_t>(std::min(kWantedTasks / tasks, problem.depth / kLeastDepth), 1);
}

/// Each step of the depth reads a cache line of a narrow panel, or of a transposed a, and those
/// lines can stay in L1. A wider panel stays in L2.
int64_t choose_block_depth(const MatMulProblem& problem, int64_t depth, const PanelOps& ops,
                           const CacheSizes& caches) {
  constexpr int64_t kDeepest = 1024;
  const int64_t panel_bytes = ops.width * kFloatBytes;
  const int64_t fitting = is_large(problem) ? (problem.transpose_a ? 256 : 512)
                          : problem.transpose_a || panel_bytes <= kCacheLine
                              ? caches.level1 / 2 / kCacheLine
                              : caches.level2 / 4 / panel_bytes;
  const auto most = static_cast<int64_t>(
      std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(fitting, 64, kDeepest))));
  return round_up(ceil_div(depth, ceil_div(depth, most)), ops.steps_in_round);
}

MatMulConfig::APacking choose_a_packing(const MatMulProblem& problem, const MatMulConfig& config,
                                        const PanelOps& ops) {
  using enum MatMulConfig::APacking;
  if (!problem.transpose_a) return problem.depth % ops.depth_in_word == 0 ? None : Rows;
  if (problem.is_a_gathered || ops.depth_in_word > 1) return Columns;
  if (is_large(problem)) return Columns;
  // Narrow tiles use too little of each line of a transposed a, so a copy pays if many panels read
  // it, or if its lines lie far apart.
  const bool pays = config.block_depth >= problem.depth && ops.width * kFloatBytes <= kCacheLine &&
                    std::min(problem.rows, config.task_columns) >= 128 &&
                    std::max(problem.rows, config.task_columns) >= 256;
  return pays ? Rows : None;
}

/// Completes a configuration for a grid of about so many tasks down and across.
MatMulConfig with_grid(MatMulConfig config, const MatMulProblem& problem, const PanelOps& ops,
                       const CacheSizes& caches, int64_t down, int64_t across) {
  using enum MatMulConfig::Packing;
  const int64_t panels = ceil_div(problem.columns, ops.width);
  const int64_t task_panels = ceil_div(panels, across);
  config.task_rows = std::min(
      problem.rows, round_up(ceil_div(problem.rows, down), ops.tile_rows(problem.columns)));
  config.task_columns = task_panels * ops.width;
  // The panels of a block share the rows of a while those are in the cache.
  constexpr int64_t kMostColumns = 128;
  constexpr int64_t kMostElements = 32 << 10;
  // A large block leaves room in L2 for the next one, which is fetched meanwhile. But a transposed
  // a is packed again for each block, so there fewer blocks are better.
  const int64_t block_bytes =
      problem.transpose_a ? caches.level2 / 2
                          : std::clamp<int64_t>(256 << 10, caches.level2 / 4, caches.level2 / 2);
  const int64_t most_columns = is_large(problem)
                                   ? block_bytes / kFloatBytes / config.block_depth
                                   : std::min(kMostColumns, kMostElements / config.block_depth);
  const int64_t most_panels = std::max<int64_t>(most_columns / ops.width, 1);
  config.block_rows =
      is_large(problem) ? std::min(2 * kPanelRowMultiple, config.task_rows) : config.task_rows;
  config.fetches_blocks = is_large(problem);
  config.block_columns = ceil_div(task_panels, ceil_div(task_panels, most_panels)) * ops.width;

  const bool needs_copy = problem.transpose_b || ops.depth_in_word > 1;
  const bool is_strided = needs_copy || panels > 1;
  const bool is_reused = config.task_rows > kPanelRowMultiple / 2;
  // Beside the work of more rows, packing is too little to spend a weight's memory again on.
  constexpr int64_t kMostRowsToKeep = 256;
  const bool stays = problem.is_b_fixed || (problem.may_keep_b && problem.rows <= kMostRowsToKeep);
  config.b_packing = is_strided && stays && problem.batch == 1 ? Once
                     : needs_copy || (is_strided && is_reused) ? PerBlock
                                                               : None;
  config.a_packing = choose_a_packing(problem, config, ops);
  return config;
}

}  // namespace

Loop loop_of(const MatMulProblem& problem, const MatMulConfig& config, const PanelOps& ops) {
  const int64_t depth = ceil_div(ops.words(problem.depth), config.depth_parts);
  // Of a grid of tasks that covers so many rows and columns. Each reads its a and b.
  const auto time = [&](int64_t rows, int64_t columns, int64_t down, int64_t across) {
    return product_time(rows * columns * depth) +
           memory_time(across * rows * depth + down * depth * columns + rows * columns);
  };
  const int64_t columns = round_up(problem.columns, ops.lanes);
  const int64_t down = ceil_div(problem.rows, config.task_rows);
  const int64_t across = ceil_div(problem.columns, config.task_columns);
  const int64_t grids = problem.batch * config.depth_parts;
  return {grids * down * across,
          static_cast<double>(grids) * time(problem.rows, columns, down, across),
          time(config.task_rows, std::min(config.task_columns, columns), 1, 1)};
}

MatMulConfig choose_matmul_config(const MatMulProblem& problem, const PanelOps& ops,
                                  const CacheSizes& caches, int threads) {
  MatMulConfig base{.depth_parts = choose_depth_parts(problem)};
  base.block_depth = choose_block_depth(
      problem, ceil_div(ops.words(problem.depth), base.depth_parts), ops, caches);
  const int64_t products =
      problem.batch * problem.rows * round_up(problem.columns, ops.lanes) * problem.depth;
  base.threads = products >= kProductsWorthSharing ? threads : 1;
  // In a small product, a task's rows of a stay in L2 while the blocks of b pass.
  const int64_t most_rows =
      is_large(problem) ? 64 * kPanelRowMultiple
                        : std::clamp(caches.level2 * 5 / 8 / (base.block_depth * kFloatBytes),
                                     4 * kPanelRowMultiple, 12 * kPanelRowMultiple);
  const int64_t least_down = ceil_div(problem.rows, most_rows);
  MatMulConfig best = with_grid(base, problem, ops, caches, least_down, 1);
  if (base.threads == 1) return best;

  // Small tasks read a and b more often, and large ones leave threads idle. Some thread is always
  // late, which costs a part of a task.
  constexpr double kLateness = 0.125;
  constexpr int64_t kMostRounds = 4;
  double least_time = INFINITY;
  const int64_t most_down = std::min(problem.rows, least_down + int64_t{2} * threads);
  for (int64_t down = least_down; down <= most_down; ++down) {
    for (int64_t rounds = 1; rounds <= kMostRounds; ++rounds) {
      const int64_t across = rounds * threads / (problem.batch * base.depth_parts * down);
      const MatMulConfig config =
          with_grid(base, problem, ops, caches, down, std::max<int64_t>(across, 1));
      const Loop loop = loop_of(problem, config, ops);
      const double time = loop.time_on(threads) + kLateness * loop.longest;
      if (time < least_time) std::tie(least_time, best) = std::pair(time, config);
    }
  }
  return best;
}

std::string to_string(const MatMulConfig& config) {
  constexpr std::array kPackings = {"read in place", "packed per block", "packed once"};
  return text("tasks of {}x{}{}, blocks of {}x{}, b {}{}", config.task_rows, config.task_columns,
              config.depth_parts > 1 ? text(" in {} parts of the depth", config.depth_parts) : "",
              config.block_depth, config.block_columns,
              kPackings[static_cast<size_t>(config.b_packing)],
              config.a_packing != MatMulConfig::APacking::None ? ", a packed" : "");
}

}  // namespace lockstep::cpu
