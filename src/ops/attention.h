#pragma once

#include <limits>

#include "graph/op_rules.h"

// Op::Attention gives the result and, for each query of each head, its largest score and the
// inverse of its sum of exponentials: (batch, queries, heads, 2). Op::AttentionGrad gives the
// cotangents of the query, key and value, and perhaps that of the biased scores.
namespace lockstep {

/// The score of a key that is not seen. It is finite, so that a query that sees none has no NaN.
inline constexpr float kHiddenScore = -0.7F * std::numeric_limits<float>::max();
inline constexpr int kMostAttentionBounds = 8;

/// The places of the operands, and -1 for those that are absent. Where "batch?" stands, the size
/// may also be 1.
struct AttentionInput {
  explicit AttentionInput(const AttentionSpec& spec);

  static constexpr int kQuery = 0, kKey = 1, kValue = 2;
  /// A bound is int32 limits of (batch?, queries) and levels of (batch?, keys). A query sees no key
  /// whose level is above its limit.
  static int limits(int bound) { return 3 + 2 * bound; }
  static int levels(int bound) { return 4 + 2 * bound; }
  /// (batch?, heads?, queries?, keys)
  int mask = -1, bias = -1;
  /// For dropout: Threefry's two keys and step, and the number of each row in the whole batch.
  int seed = -1, rows = -1;
  /// Only the gradient has these, and `result` is the number of the others.
  int result, statistics, cotangent;
};

/// The shape of the scores: (batch, heads, queries, keys).
inline Shape scores_of(const Shape& query, const Shape& key) {
  return {query[0], query[2], query[1], key[1]};
}

/// Which keys each query sees, from the op's operands, as a mask of four axes. Undefined if all.
Tensor seen_pairs(const TensorList& in, const AttentionSpec& spec);

/// The op itself. Each of `masks`, and the bias, has four axes. It fills in the rest of `spec`
/// beside the scale, the gain, the dropout and `averages`.
Tensor emit_attention(const TensorList& query_key_value, const TensorList& masks,
                      const Tensor& bias, const Tensor& seed, AttentionSpec spec);

/// `product`, which a MatMul has just made; or, if that ends an attention that was written out in
/// plain ops, a shortcut to it.
Tensor with_attention_found(const Tensor& product);

}  // namespace lockstep
