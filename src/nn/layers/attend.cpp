#include "nn/layers/attend.h"

#include "nn/activations.h"

namespace lockstep {

void Attending::restrict_to(const Tensor& pairs) {
  const Tensor flags = cast(pairs, DType::Bool);
  allowed = allowed.defined() ? logical_and(allowed, flags) : flags;
}

Tensor attention_weights(const Tensor& scores, Attending pattern) {
  if (pattern.is_causal)
    pattern.restrict_to(expand_dims(arange(scores.dim(-2)), 1) >= arange(scores.dim(-1)));
  if (!pattern.allowed.defined()) return softmax(scores);
  const Tensor weights = softmax(masked_scores(scores, pattern.allowed));
  return pattern.spreads_if_blind ? weights : where(pattern.allowed, weights, 0);
}

Tensor drop_attention(const Tensor& weights, const Attending& pattern) {
  if (pattern.dropout == 0) return weights;
  return weights *
         dropout_factors(*pattern.random, weights.shape(), pattern.dropout, weights.dtype());
}

Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, double scale,
              const Attending& pattern, Tensor* weights) {
  if (weights == nullptr) {
    return attention(query, key, value,
                     {.mask = pattern.allowed,
                      .causal = pattern.is_causal,
                      .scale = scale,
                      .dropout = pattern.dropout,
                      .seed = pattern.dropout > 0 ? pattern.random->bits({3}) : Tensor(),
                      .average_if_blind = pattern.spreads_if_blind});
  }
  const auto for_each_head = [&](const Tensor& x) {
    return repeat_each(x, 2, query.dim(2) / x.dim(2));
  };
  *weights =
      attention_weights(einsum("bqhd,bkhd->bhqk", query * scale, for_each_head(key)), pattern);
  return einsum("bhqk,bkhd->bqhd", drop_attention(*weights, pattern), for_each_head(value));
}

void expect_query_and_value(size_t inputs) {
  require(inputs == 2 || inputs == 3, "expected a query, a value and perhaps a key, got {} inputs",
          inputs);
}

bool has_flag(const CallOptions& options, std::string_view argument) {
  return !options.arguments[argument].is_null() && options.arguments[argument].boolean();
}

Tensor named_tensor(const CallOptions& options, std::string_view name, const Tensor& otherwise) {
  const std::vector<Tensor> found = options.all_named(name);
  return found.empty() ? otherwise : found[0];
}

}  // namespace lockstep
