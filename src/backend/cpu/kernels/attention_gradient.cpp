#include "backend/cpu/kernels/attention_tiles.h"
#include "core/fail.h"

namespace lockstep::cpu {
namespace {

/// Computes each tile's weights again, and from them all three cotangents. Those of the key and the
/// value are sums over the queries. Where there are few groups of heads, that sum is cut into
/// parts, by shapes alone.
class AttentionGradientKernel {
 public:
  AttentionGradientKernel(const Graph& graph, const Node& node, bool is_slice)
      : tiles_(graph, node),
        outputs_(node.outputs),
        key_size_(graph.elements(outputs_[1])),
        value_size_(graph.elements(outputs_[2])) {
    constexpr int64_t kWantedTasks = 32;
    constexpr int64_t kMostParts = 8;
    const int64_t most = std::min(tiles_.query_blocks / (2 * kQueryBlocksAtOnce), kMostParts);
    parts_ = is_slice ? 1 : std::max<int64_t>(std::min(kWantedTasks / tiles_.units, most), 1);
  }

  void describe(Kernel& kernel) const {
    kernel.thread_scratch = 4 * kTileSize + 2 * pair_size() +
                            std::min(kQueryBlocksAtOnce, tiles_.query_blocks) * block_size();
    kernel.loops = {
        Loop::of_equal(tasks(), time() / static_cast<double>(tasks())).shared_if(is_shared())};
    kernel.rounds = tiles_.rounds_of(products_per_score());
    if (parts_ == 1) return;
    kernel.shared_scratch = parts_ * (key_size_ + value_size_);
    kernel.loops.push_back(sum_parts_loop(parts_, key_size_));
    kernel.loops.push_back(sum_parts_loop(parts_, value_size_));
    kernel.configuration = text("{} parts of the queries", parts_);
  }

  void operator()(const Frame& frame) const {
    const AttentionTiles& t = tiles_;
    if (t.spec.has_bias_gradient) {
      zero_bytes(frame.pool, frame.at(outputs_[3]),
                 t.units / t.groups * t.heads * t.queries * t.keys * int64_t{sizeof(float)});
    }
    float* const of_key = parts_ > 1 ? frame.scratch : frame.at(outputs_[1]);
    float* const of_value = parts_ > 1 ? of_key + parts_ * key_size_ : frame.at(outputs_[2]);
    frame.pool.run(tasks(), is_shared(), [&](int64_t task, float* scratch) {
      const int64_t part = task % parts_;
      Totals totals{of_key + part * key_size_, of_value + part * value_size_, false};
      // The parts take turns, which evens out a causal mask.
      for (int64_t first = part * kQueryBlocksAtOnce; first < t.query_blocks;
           first += parts_ * kQueryBlocksAtOnce, totals.has_started = true)
        run(frame, task / parts_, first, totals, scratch);
    });
    if (parts_ == 1) return;
    sum_parts(frame.pool, of_key, parts_, key_size_, frame.at(outputs_[1]));
    sum_parts(frame.pool, of_value, parts_, value_size_, frame.at(outputs_[2]));
  }

 private:
  /// The cotangents of the key and of the value.
  struct Totals {
    float* key;
    float* value;
    bool has_started;
  };

  /// A block of queries. A matrix that is "turned" has a column for each.
  struct Running {
    QueryBlock block;
    PerQuery<float> largest, inverse_sums, deltas;
    float *query, *turned_query, *cotangent, *turned_cotangent, *turned_gradient;
    bool has_started, needs_hidden_tiles;
  };

  int64_t tasks() const { return tiles_.units * parts_; }
  int64_t products_per_score() const { return 3 * tiles_.width + 2 * tiles_.value_width; }
  double time() const { return tiles_.time_of(products_per_score()); }
  bool is_shared() const { return time() > product_time(kProductsWorthSharing); }
  int64_t matrix_size() const { return kAttentionBlock * tiles_.step; }
  int64_t pair_size() const { return matrix_size() + kAttentionBlock * tiles_.value_step; }
  int64_t block_size() const { return 2 * pair_size() + matrix_size(); }

  void start(const Frame& frame, Running& running, float* memory) const {
    const AttentionTiles& t = tiles_;
    const QueryBlock& block = running.block;
    running.query = memory;
    running.cotangent = memory + matrix_size();
    running.turned_query = running.query + pair_size();
    running.turned_cotangent = running.cotangent + pair_size();
    running.turned_gradient = memory + 2 * pair_size();
    running.has_started = running.needs_hidden_tiles = false;
    const float* const cotangent = t.input(frame, t.place.cotangent);
    t.copy_queries(t.input(frame, AttentionInput::kQuery), t.width, block,
                   static_cast<float>(t.spec.scale), running.query, running.turned_query);
    t.copy_queries(cotangent, t.value_width, block, static_cast<float>(t.spec.gain),
                   running.cotangent, running.turned_cotangent);
    t.ops.dot_rows(cotangent, t.input(frame, t.place.result),
                   {block.rows.data(), block.padded(), t.value_width, t.value_width},
                   running.deltas.data());
    for (int64_t i = 0; i < block.padded(); ++i) {
      const float* const statistics = t.input(frame, t.place.statistics) + 2 * block.rows[i];
      running.largest[i] = statistics[0];
      running.inverse_sums[i] = statistics[1];
      if (t.spec.averages && statistics[0] <= kHiddenScore) running.needs_hidden_tiles = true;
    }
  }

  void run(const Frame& frame, int64_t unit, int64_t first, const Totals& totals,
           float* scratch) const {
    const AttentionTiles& t = tiles_;
    float* const key = scratch + 4 * kTileSize;
    std::array<Running, kQueryBlocksAtOnce> all;
    const std::span blocks(all.data(), std::min(kQueryBlocksAtOnce, t.query_blocks - first));
    for (int64_t i = 0; i < std::ssize(blocks); ++i) {
      t.find_queries(frame, unit, first + i, blocks[i].block);
      start(frame, blocks[i], key + 2 * pair_size() + i * block_size());
    }
    for (int64_t number = 0; number < t.key_blocks; ++number) {
      const KeyBlock seen = t.find_keys(frame, unit, number);
      Totals own{key + pair_size(), key + pair_size() + matrix_size(), false};
      for (Running& running : blocks) {
        const Sight sight = t.sight(frame, running.block, seen);
        if (sight == Sight::None && !running.needs_hidden_tiles) continue;
        if (!own.has_started) t.copy_keys(frame, seen, key, key + matrix_size());
        add_tile(frame, running, seen, sight, own, scratch);
        own.has_started = running.has_started = true;
      }
      add_to_totals(own, seen, totals);
    }
    PerQuery<float> scales;
    scales.fill(static_cast<float>(t.spec.scale));
    for (const Running& running : blocks) {
      const QueryBlock& block = running.block;
      if (!running.has_started) std::fill_n(running.turned_gradient, matrix_size(), 0.0F);
      t.ops.transpose(running.turned_gradient, kAttentionBlock, t.width, block.padded(), key,
                      t.step);
      t.ops.scatter(key, t.step, scales.data(), {block.rows.data(), block.count, t.width, t.width},
                    frame.at(outputs_[0]));
    }
  }

  void add_tile(const Frame& frame, Running& running, const KeyBlock& seen, Sight sight,
                const Totals& own, float* scratch) const {
    const AttentionTiles& t = tiles_;
    const QueryBlock& block = running.block;
    const ScoreTile tile{scratch, seen.count, block.count};
    float* const slopes = scratch + kTileSize;
    float* const spare = scratch + 2 * kTileSize;
    const float* const key = scratch + 4 * kTileSize;
    const int64_t* const tile_rows = t.tile_rows.data();
    t.multiply(frame, {key, t.copied_rows.data()}, running.turned_query, kAttentionBlock,
               tile.values, tile_rows, {seen.count, t.width, block.padded()}, false);
    const float* const kept = t.finish_scores(frame, block, seen, sight, tile, spare);
    t.multiply(frame, {key + matrix_size(), t.copied_value_rows.data()}, running.turned_cotangent,
               kAttentionBlock, slopes, tile_rows, {seen.count, t.value_width, block.padded()},
               false);
    t.ops.differentiate(
        tile, kept, {running.largest.data(), running.inverse_sums.data(), running.deltas.data()},
        kHiddenScore, slopes);
    t.multiply(frame, {tile.values, tile_rows}, running.cotangent, t.value_step, own.value,
               t.copied_value_rows.data(), {seen.count, block.count, t.value_width},
               own.has_started);
    t.multiply(frame, {slopes, tile_rows}, running.query, t.step, own.key, t.copied_rows.data(),
               {seen.count, block.count, t.width}, own.has_started);
    t.multiply(frame, {key, t.adjacent.data(), t.step}, slopes, kAttentionBlock,
               running.turned_gradient, tile_rows, {t.width, seen.count, block.padded()},
               running.has_started);
    if (!t.spec.has_bias_gradient) return;
    t.ops.transpose(slopes, kAttentionBlock, seen.count, block.count, spare, kAttentionBlock);
    t.ops.scatter(spare, kAttentionBlock, nullptr,
                  {block.score_rows.data(), block.count, t.keys, seen.count},
                  frame.at(outputs_[3]) + seen.first);
  }

  void add_to_totals(const Totals& own, const KeyBlock& seen, const Totals& totals) const {
    if (!own.has_started && totals.has_started) return;
    if (!own.has_started) std::fill_n(own.key, pair_size(), 0.0F);
    const auto add = [&](const float* from, int64_t step, int64_t width, float* all) {
      const RowList rows = tiles_.key_rows(seen, width);
      float* const to = all + seen.row * width;
      totals.has_started ? tiles_.ops.scatter_add(from, step, rows, to)
                         : tiles_.ops.scatter(from, step, nullptr, rows, to);
    };
    add(own.key, tiles_.step, tiles_.width, totals.key);
    add(own.value, tiles_.value_step, tiles_.value_width, totals.value);
  }

  AttentionTiles tiles_;
  std::vector<ValueId> outputs_;
  int64_t key_size_, value_size_, parts_;
};

}  // namespace

Kernel plan_attention_gradient(const Graph& graph, const Node& node, const Planning& planning) {
  const auto gradient =
      std::make_shared<const AttentionGradientKernel>(graph, node, planning.is_slice);
  Kernel kernel = kernel_for(node);
  gradient->describe(kernel);
  kernel.run = [gradient](const Frame& frame) { (*gradient)(frame); };
  return kernel;
}

}  // namespace lockstep::cpu
