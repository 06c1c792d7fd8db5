#pragma once

#include "backend/cpu/kernel.h"
#include "backend/cpu/simd/attention.h"
#include "backend/cpu/simd/panel.h"
#include "backend/cpu/simd/vector_ops.h"
#include "ops/attention.h"

// What attention and its gradient share. Both take one group of heads of one example at a time, in
// tiles of its queries and keys. The queries of a group count by position, and then by head.
namespace lockstep::cpu {

template <class T>
using PerQuery = std::array<T, kAttentionBlock>;
inline constexpr int64_t kTileSize = kAttentionBlock * kAttentionBlock;
/// A task takes up to so many blocks of queries past each block of keys that it has copied.
inline constexpr int64_t kQueryBlocksAtOnce = 4;

/// The least and the largest of a block's limits or levels, for each bound.
using BoundRanges = std::array<std::pair<int32_t, int32_t>, kMostAttentionBounds>;

struct QueryBlock {
  int64_t count;
  /// Rows of the query and the result, of the mask, of the bias and of the scores.
  PerQuery<int64_t> rows, mask_rows, bias_rows, score_rows;
  PerQuery<uint32_t> counters;
  std::array<PerQuery<int32_t>, kMostAttentionBounds> limits;
  BoundRanges ranges;

  /// To whole vectors of any width.
  int64_t padded() const { return round_up(count, kWidestVector); }
};

struct KeyBlock {
  int64_t first, count;
  /// Of the key and the value, for the first.
  int64_t row;
  std::array<const int32_t*, kMostAttentionBounds> levels;
  BoundRanges ranges;
};

enum class Sight : std::uint8_t { None, Some, All };

/// Some rows that a product reads or writes: element (m, k) is at rows[m] + k * step.
struct Strided {
  const float* values;
  const int64_t* rows;
  int64_t step = 1;
};

class AttentionTiles {
 public:
  AttentionTiles(const Graph& graph, const Node& node);

  /// `unit` counts the groups of all examples.
  void find_queries(const Frame& frame, int64_t unit, int64_t block, QueryBlock& found) const;
  KeyBlock find_keys(const Frame& frame, int64_t unit, int64_t block) const;
  Sight sight(const Frame& frame, const QueryBlock& block, const KeyBlock& seen) const;

  /// Copies the queries' rows of a value to `copy`, and transposed to `turned` unless that is null.
  void copy_queries(const float* from, int64_t columns, const QueryBlock& block, float factor,
                    float* copy, float* turned) const;
  RowList key_rows(const KeyBlock& seen, int64_t columns) const {
    return {key_numbers_.data(), seen.count, columns, columns};
  }
  /// The key and the value, with rows of whole vectors.
  void copy_keys(const Frame& frame, const KeyBlock& seen, float* key, float* value) const;

  /// Adds the bias and hides what is not seen. Returns what dropout keeps, if there is any, in
  /// `spare`, which has room for two tiles.
  const float* finish_scores(const Frame& frame, const QueryBlock& block, const KeyBlock& seen,
                             Sight found, const ScoreTile& tile, float* spare) const;

  /// c = a b, or c += a b. The rows of b lie `b_step` apart, and those of c as `c_rows` says.
  void multiply(const Frame& frame, const Strided& a, const float* b, int64_t b_step, float* c,
                const int64_t* c_rows, const std::array<int64_t, 3>& rows_depth_columns,
                bool adds) const;

  float* input(const Frame& frame, int index) const { return frame.at(inputs_[index]); }
  /// On paper, as if nothing were hidden.
  double time_of(int64_t products_per_score) const;
  int64_t rounds_of(int64_t products_per_score) const {
    return panel_.rounds(scores() * products_per_score, kAttentionBlock);
  }

  const AttentionOps& ops = attention_ops();
  const AttentionSpec spec;
  const AttentionInput place;
  int64_t queries, keys, heads, groups, width, value_width;
  /// The widths in whole vectors.
  int64_t step, value_step;
  int64_t units, query_blocks, key_blocks;
  /// Offsets of rows that lie 1, a tile's row, `step` and `value_step` apart.
  std::vector<int64_t> adjacent, tile_rows, copied_rows, copied_value_rows;

 private:
  int64_t scores() const { return units * (heads / groups) * queries * keys; }
  Sight sight_by_mask(const Frame& frame, const QueryBlock& block, const KeyBlock& seen) const;

  const PanelOps& panel_ = panel_ops();
  std::vector<ValueId> inputs_;
  /// For each operand, the rows between neighbours along each axis but the last; 0 along a spread.
  std::vector<Shape> row_steps_;
  std::vector<int64_t> key_numbers_;
};

}  // namespace lockstep::cpu
