#pragma once

#include "core/numbers.h"

// The loops of attention beside its products. Scores lie with the queries in the lanes, so that a
// softmax never sums across a vector.
namespace lockstep::cpu {

/// The most queries and keys of a tile, and the distance between its rows.
inline constexpr int64_t kAttentionBlock = 64;

/// A row for each key. The lanes past the last query hold values that nothing uses.
struct ScoreTile {
  float* values;
  int64_t keys;
  int64_t queries;
};

/// Row i has `width` values, from `numbers[i] * step` on.
struct RowList {
  const int64_t* numbers;
  int64_t count;
  int64_t step;
  int64_t width;
};

/// What the gradient needs of each query.
struct QueryTerms {
  const float* largest;
  const float* inverse_sums;
  /// The product of its result and that result's cotangent.
  const float* deltas;
};

struct AttentionOps {
  /// Into rows that lie `to_step` apart, padded with zeros to whole vectors.
  void (*gather)(const float* from, const RowList& rows, float factor, float* to, int64_t to_step);
  void (*gather_flags)(const std::uint8_t* from, const RowList& rows, float* to);
  /// Back from such rows, each times its factor if there are any.
  void (*scatter)(const float* from, int64_t from_step, const float* factors, const RowList& rows,
                  float* to);
  void (*scatter_add)(const float* from, int64_t from_step, const RowList& rows, float* to);
  void (*transpose)(const float* from, int64_t step, int64_t rows, int64_t columns, float* to,
                    int64_t to_step);
  /// Of the same rows of a and b.
  void (*dot_rows)(const float* a, const float* b, const RowList& rows, float* products);
  /// The scores of a few gathered queries, from keys in place.
  void (*dot_keys)(const float* queries, int64_t query_step, const float* keys, const RowList& rows,
                   const ScoreTile& tile);

  void (*add)(const ScoreTile& tile, const float* other);
  void (*hide_above)(const ScoreTile& tile, const int32_t* levels, const int32_t* limits,
                     float hidden);
  void (*hide_unless)(const ScoreTile& tile, const float* flags, float hidden);
  /// 1 for each weight that dropout keeps, and 0 for the others. `counters` are those of key 0.
  void (*draw)(const ScoreTile& tile, const int32_t* seed, const uint32_t* counters,
               int64_t first_key, float rate);

  /// Scores become weights, against the largest score so far. `shrinking` is what that does to
  /// earlier sums. `kept` is optional.
  void (*exponentiate)(const ScoreTile& tile, const float* kept, float* largest, float* sums,
                       float* shrinking);
  void (*scale_queries)(const ScoreTile& tile, const float* factors);
  /// Scores become the weights that are kept, and `slopes` turns from the cotangents of those
  /// into the scores'.
  void (*differentiate)(const ScoreTile& tile, const float* kept, const QueryTerms& terms,
                        float hidden, float* slopes);
};

const AttentionOps& attention_ops();

}  // namespace lockstep::cpu
