#pragma once

#include <optional>

#include "lockstep/tensor.h"

namespace lockstep {

struct AttentionOptions {
  /// Which keys each query sees. It broadcasts to (batch, heads, queries, keys). One that is made
  /// of padding masks and of comparisons of positions is never stored at that size.
  Tensor mask{};
  /// Added to the scores. It broadcasts as the mask does.
  Tensor bias{};
  /// Whether query t sees only the keys up to t.
  bool causal = false;
  /// Of the scores, before the bias. None means 1 / sqrt(width).
  std::optional<double> scale{};
  /// The share of the weights that are dropped. The others grow to keep their mean.
  double dropout = 0;
  /// For dropout: three int32, such as `bits({3})` of a RandomStream.
  Tensor seed{};
  /// A query that sees no key gives zeros; or with this the mean of all values, as in JAX.
  bool average_if_blind = false;
};

/// softmax(scale * query . key + bias) . value, for each head.
///
/// `query` is (batch, queries, heads, width), `key` (batch, keys, groups, width) and `value`
/// (batch, keys, groups, value width). Consecutive heads share a group. The result is (batch,
/// queries, heads, value width). On the CPU, it and its gradient take memory that is linear in the
/// length.
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options = {});

}  // namespace lockstep
