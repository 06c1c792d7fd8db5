#pragma once

#include "nn/layers/built_in.h"

// What Attention, AdditiveAttention and GroupQueryAttention share.
namespace lockstep {

/// Which keys each query sees, and which weights are dropped.
struct Attending {
  /// Bool, and broadcasts against the scores. Undefined if all pairs are allowed.
  Tensor allowed{};
  bool is_causal = false;
  /// Whether a query that may see no key attends evenly to all, rather than to none.
  bool spreads_if_blind = false;
  double dropout = 0;
  const RandomStream* random = nullptr;

  void restrict_to(const Tensor& pairs);
};

/// From scores of shape (..., queries, keys), before dropout.
Tensor attention_weights(const Tensor& scores, Attending pattern);
Tensor drop_attention(const Tensor& weights, const Attending& pattern);

/// The operands and the result are (batch, steps, heads, features). The key and the value may have
/// fewer heads. It stores the weights if they are asked for.
Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, double scale,
              const Attending& pattern, Tensor* weights = nullptr);

void expect_query_and_value(size_t inputs);
/// Whether a call has this argument, and it is true.
bool has_flag(const CallOptions& options, std::string_view argument);
/// The call's tensor of this name, or else `otherwise`.
Tensor named_tensor(const CallOptions& options, std::string_view name,
                    const Tensor& otherwise = {});

}  // namespace lockstep
