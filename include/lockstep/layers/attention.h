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

struct GroupQueryAttentionOptions {
  std::int64_t head_dim = 0;
  std::int64_t num_query_heads = 0;
  /// It divides `num_query_heads`. Neighbouring query heads share a key and a value.
  std::int64_t num_key_value_heads = 0;
  double dropout = 0;
  bool use_bias = true;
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
/// It is called as MultiHeadAttention is, on inputs of shape (batch, steps, features).
struct GroupQueryAttention : Layer {
  using Options = GroupQueryAttentionOptions;
  explicit GroupQueryAttention(const Options& options);
};
using GroupedQueryAttention = GroupQueryAttention;

struct SingleHeadAttentionOptions {
  bool use_scale = false;
  /// Or "concat", which sums the tanh of query plus key.
  std::string score_mode = "dot";
  double dropout = 0;
  std::optional<std::int64_t> seed{};
  std::string name{};
  void fields(Fields& field);
};
/// One head, with no projections. Call it on {query, value} or {query, value, key}. A call takes
/// the tensors "query_mask" and "value_mask", and the arguments "use_causal_mask" and
/// "return_attention_scores".
struct Attention : Layer {
  using Options = SingleHeadAttentionOptions;
  explicit Attention(const Options& options = {});
};

struct AdditiveAttentionOptions {
  bool use_scale = true;
  double dropout = 0;
  std::optional<std::int64_t> seed{};
  std::string name{};
  void fields(Fields& field);
};
/// Bahdanau's. It is called as Attention is.
struct AdditiveAttention : Layer {
  using Options = AdditiveAttentionOptions;
  explicit AdditiveAttention(const Options& options = {});
};

struct RotaryEmbeddingOptions {
  double max_wavelength = 10000;
  /// Positions are divided by it.
  double scaling_factor = 1;
  int sequence_axis = 1;
  int feature_axis = -1;
  std::string name{};
  void fields(Fields& field);
};
/// KerasHub's layer: it turns feature i and feature i + features / 2 by an angle that grows with
/// the position. A call takes "start_index", as an argument or a tensor, or the tensor "positions",
/// of shape (steps) or (batch, steps).
struct RotaryEmbedding : Layer {
  using Options = RotaryEmbeddingOptions;
  explicit RotaryEmbedding(const Options& options = {});
};

}  // namespace lockstep
