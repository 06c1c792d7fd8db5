#include <cmath>

#include "backend/cpu/kernels/attention_tiles.h"
#include "core/fail.h"

namespace lockstep::cpu {
namespace {

/// Each query meets the blocks of keys in their order, with a running softmax. So its bits do not
/// depend on which other blocks of queries share its task.
class AttentionKernel {
 public:
  AttentionKernel(const Graph& graph, const Node& node, int threads)
      : tiles_(graph, node), outputs_(node.outputs) {
    constexpr int64_t kFewQueries = 8;
    constexpr int64_t kTasksOfThread = 4;
    has_few_queries_ = tiles_.queries * tiles_.heads / tiles_.groups <= kFewQueries;
    blocks_in_task_ =
        std::clamp<int64_t>(tiles_.units * tiles_.query_blocks / (kTasksOfThread * threads), 1,
                            std::min(kQueryBlocksAtOnce, tiles_.query_blocks));
    tasks_in_unit_ = ceil_div(tiles_.query_blocks, blocks_in_task_);
  }

  void describe(Kernel& kernel) const {
    kernel.thread_scratch = 3 * kTileSize + (1 + blocks_in_task_) * pair_size();
    kernel.loops = {
        Loop::of_equal(tasks(), time() / static_cast<double>(tasks())).shared_if(is_shared())};
    kernel.rounds = tiles_.rounds_of(tiles_.width + tiles_.value_width);
    kernel.configuration = has_few_queries_
                               ? "few queries, keys read in place"
                               : text("tasks of {} queries", blocks_in_task_ * kAttentionBlock);
  }

  void operator()(const Frame& frame) const {
    frame.pool.run(tasks(), is_shared(), [&](int64_t task, float* scratch) {
      // Under a causal mask the last queries take the longest, so they go first.
      const int64_t first = (tasks_in_unit_ - 1 - task % tasks_in_unit_) * blocks_in_task_;
      run(frame, task / tasks_in_unit_, first, scratch);
    });
  }

 private:
  /// A block of queries on its way. Its two matrices have a column for each query; or a row, if
  /// there are few.
  struct Running {
    QueryBlock block;
    PerQuery<float> largest, sums;
    float* query;
    float* result;
    bool has_started;

    bool has_blind_query() const {
      return *std::min_element(largest.begin(), largest.begin() + block.count) <= kHiddenScore;
    }
  };

  int64_t tasks() const { return tiles_.units * tasks_in_unit_; }
  double time() const { return tiles_.time_of(tiles_.width + tiles_.value_width); }
  bool is_shared() const { return time() > product_time(kProductsWorthSharing); }
  /// Of a block of keys and its values, or of queries and their results.
  int64_t pair_size() const { return kAttentionBlock * (tiles_.step + tiles_.value_step); }

  void run(const Frame& frame, int64_t unit, int64_t first, float* scratch) const {
    float* const copies = scratch + 3 * kTileSize;
    std::array<Running, kQueryBlocksAtOnce> all;
    const std::span blocks(all.data(), std::min(blocks_in_task_, tiles_.query_blocks - first));
    float* memory = copies;
    for (Running& running : blocks) {
      tiles_.find_queries(frame, unit, first++, running.block);
      running.largest.fill(std::numeric_limits<float>::lowest());
      running.sums.fill(0);
      running.query = memory += pair_size();
      running.result = memory + kAttentionBlock * tiles_.step;
      running.has_started = false;
      tiles_.copy_queries(tiles_.input(frame, AttentionInput::kQuery), tiles_.width, running.block,
                          static_cast<float>(tiles_.spec.scale),
                          has_few_queries_ ? running.query : copies,
                          has_few_queries_ ? nullptr : running.query);
    }
    pass_keys(frame, unit, blocks, false, scratch);
    for (Running& running : blocks) {
      // Only a query that averages over all keys needs the tiles that are hidden.
      if (tiles_.spec.averages && running.has_blind_query())
        pass_keys(frame, unit, {&running, 1}, true, scratch);
      store(frame, running, copies);
    }
  }

  void pass_keys(const Frame& frame, int64_t unit, std::span<Running> blocks, bool takes_hidden,
                 float* scratch) const {
    float* const key = scratch + 3 * kTileSize;
    for (int64_t number = 0; number < tiles_.key_blocks; ++number) {
      const KeyBlock seen = tiles_.find_keys(frame, unit, number);
      bool is_copied = has_few_queries_;
      for (Running& running : blocks) {
        const Sight sight = tiles_.sight(frame, running.block, seen);
        if ((sight == Sight::None) != takes_hidden) continue;
        if (!std::exchange(is_copied, true))
          tiles_.copy_keys(frame, seen, key, key + kAttentionBlock * tiles_.step);
        add_tile(frame, running, seen, sight, scratch);
      }
    }
  }

  void add_tile(const Frame& frame, Running& running, const KeyBlock& seen, Sight sight,
                float* scratch) const {
    const AttentionTiles& t = tiles_;
    const QueryBlock& block = running.block;
    const ScoreTile tile{scratch, seen.count, block.count};
    const float* const key = scratch + 3 * kTileSize;
    if (has_few_queries_) {
      t.ops.dot_keys(running.query, t.step,
                     t.input(frame, AttentionInput::kKey) + seen.row * t.width,
                     t.key_rows(seen, t.width), tile);
    } else {
      t.multiply(frame, {key, t.copied_rows.data()}, running.query, kAttentionBlock, tile.values,
                 t.tile_rows.data(), {seen.count, t.width, block.padded()}, false);
    }
    PerQuery<float> shrinking;
    t.ops.exponentiate(tile, t.finish_scores(frame, block, seen, sight, tile, scratch + kTileSize),
                       running.largest.data(), running.sums.data(), shrinking.data());
    const bool adds = std::exchange(running.has_started, true);
    if (has_few_queries_) {
      if (adds) {
        t.ops.scatter(running.result, t.value_step, shrinking.data(),
                      {t.adjacent.data(), block.count, t.value_step, t.value_width},
                      running.result);
      }
      t.multiply(frame, {tile.values, t.adjacent.data(), kAttentionBlock},
                 t.input(frame, AttentionInput::kValue) + seen.row * t.value_width,
                 t.groups * t.value_width, running.result, t.copied_value_rows.data(),
                 {block.count, seen.count, t.value_width}, adds);
      return;
    }
    if (adds) t.ops.scale_queries({running.result, t.value_width, block.count}, shrinking.data());
    t.multiply(frame, {key + kAttentionBlock * t.step, t.adjacent.data(), t.value_step},
               tile.values, kAttentionBlock, running.result, t.tile_rows.data(),
               {t.value_width, seen.count, block.padded()}, adds);
  }

  void store(const Frame& frame, const Running& running, float* spare) const {
    const AttentionTiles& t = tiles_;
    const QueryBlock& block = running.block;
    if (!running.has_started) std::fill_n(running.result, kAttentionBlock * t.value_step, 0.0F);
    PerQuery<float> factors;
    for (int64_t i = 0; i < block.count; ++i) {
      const bool sees_nothing =
          !t.spec.averages && running.largest[i] <= kHiddenScore && !std::isnan(running.sums[i]);
      float* const statistics = frame.at(outputs_[1]) + 2 * block.rows[i];
      statistics[0] = running.largest[i];
      statistics[1] = sees_nothing ? 0 : 1 / running.sums[i];
      factors[i] = statistics[1] * static_cast<float>(t.spec.gain);
    }
    if (!has_few_queries_) {
      t.ops.transpose(running.result, kAttentionBlock, t.value_width, block.padded(), spare,
                      t.value_step);
    }
    t.ops.scatter(has_few_queries_ ? running.result : spare, t.value_step, factors.data(),
                  {block.rows.data(), block.count, t.value_width, t.value_width},
                  frame.at(outputs_[0]));
  }

  AttentionTiles tiles_;
  std::vector<ValueId> outputs_;
  /// As in decoding. They would leave most lanes of a product empty.
  bool has_few_queries_;
  int64_t blocks_in_task_, tasks_in_unit_;
};

}  // namespace

Kernel plan_attention(const Graph& graph, const Node& node, const Planning& planning) {
  const auto attention = std::make_shared<const AttentionKernel>(graph, node, planning.threads);
  Kernel kernel = kernel_for(node);
  attention->describe(kernel);
  kernel.run = [attention](const Frame& frame) { (*attention)(frame); };
  return kernel;
}

}  // namespace lockstep::cpu
