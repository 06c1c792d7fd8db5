#pragma once

#include "lockstep/layer.h"

namespace lockstep {

struct MultiHeadAttentionOptions {
  std::int64_t num_heads = 0;
  std::int64_t key_dim = 0;
  /// By default, `key_dim`.
  std::optional<std::int64_t> value_dim{};
  double dropout = 0;
  bool use_bias = true;
  /// The last axes of the output. By default, the query's features.
  std::optional<Shape> output_shape{};
  /// By default, all between the batch and the features.
  std::optional<Axes> attention_axes{};
  /// A query sees only the keys that are fewer than so many steps away.
  std::optional<std::int64_t> sliding_window{};
  Initializer kernel_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint kernel_constraint{};
  Constraint bias_constraint{};
  bool use_gate = false;
  std::optional<std::int64_t> seed{};
  std::string name{};
  void fields(Fields& field);
};
/// Call it on {query, value} or {query, value, key}. A call takes the tensor "attention_mask", of
/// shape (batch, queries, keys), and the arguments "use_causal_mask" and "return_attention_scores".
struct MultiHeadAttention : Layer {
  using Options = MultiHeadAttentionOptions;
  explicit MultiHeadAttention(const Options& options);
};

}  // namespace lockstep
