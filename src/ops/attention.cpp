#include "ops/attention.h"

#include <cmath>

#include "ops/attention_masks.h"
#include "ops/families.h"

namespace lockstep {
namespace {

void expect_heads(const Shape& query, const Shape& key, const Shape& value) {
  const std::string given = text("a query of {}, a key of {} and a value of {}", query, key, value);
  require(query.rank() == 4 && key.rank() == 4 && value.rank() == 4,
          "attention: expected shapes of (batch, length, heads, width), got {}", given);
  require(query[0] == key[0] && key.axes(0, 3) == value.axes(0, 3),
          "attention: all need one batch size, and the key and value one length and one number of "
          "heads; got {}",
          given);
  require(query[3] == key[3] && query[3] > 0,
          "attention: the query and the key need one width above 0; got {}", given);
  require(key[2] > 0 && query[2] % key[2] == 0,
          "attention: the {} query heads must be a multiple of the {} key heads", query[2], key[2]);
}

/// With four axes.
Tensor against_scores(const Tensor& x, const Shape& scores, std::string_view name) {
  bool fits = x.rank() <= 4;
  for (int axis = -x.rank(); fits && axis < 0; ++axis)
    fits = x.dim(axis) == 1 || x.dim(axis) == scores.dim(axis);
  require(fits,
          "attention: the {} of shape {} does not broadcast to (batch, heads, queries, keys) = {}",
          name, x.shape(), scores);
  return reshape(x, Shape(4 - x.rank(), 1) + x.shape());
}

}  // namespace

Tensor emit_attention(const TensorList& query_key_value, const TensorList& masks,
                      const Tensor& bias, const Tensor& seed, AttentionSpec spec) {
  TensorList operands = query_key_value;
  const Shape scores = scores_of(operands[0].shape(), operands[1].shape());
  const auto along = [](const Tensor& line, int64_t size) {
    return broadcast_to(reshape(line, {line.dim(0), -1}), {line.dim(0), size});
  };
  const auto for_each_key = [&](const Tensor& x) {
    return broadcast_to(x, x.shape().with(3, scores[3]));
  };
  const Visibility visibility = factor_masks(masks);
  for (const auto& [limits, levels] : visibility.bounds)
    append(operands, TensorList{along(limits, scores[2]), along(levels, scores[3])});
  spec.bounds = count_of(visibility.bounds);
  spec.has_mask = visibility.rest.defined();
  spec.has_bias = bias.defined();
  if (spec.has_mask) operands.push_back(for_each_key(visibility.rest));
  if (spec.has_bias)
    operands.push_back(for_each_key(cast(bias, accumulator_of(operands[0].dtype()))));
  if (spec.dropout > 0) append(operands, TensorList{seed, arange(scores[0])});
  return emit(Op::Attention, operands, spec);
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options) {
  expect_heads(query.shape(), key.shape(), value.shape());
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(query.dim(3))));
  require(std::isfinite(scale), "attention: the scale must be finite, got {}", scale);
  require(options.dropout >= 0 && options.dropout < 1,
          "attention: the dropout must be at least 0 and below 1, got {}", options.dropout);
  const Type seed{DType::Int32, {3}};
  require(options.dropout == 0 || (options.seed.defined() && Trace::type_of(options.seed) == seed),
          "attention: dropout needs a seed of {}, such as bits({{3}}) of a RandomStream; got {}",
          seed, options.seed.defined() ? to_string(Trace::type_of(options.seed)) : "none");

  const Shape scores = scores_of(query.shape(), key.shape());
  TensorList masks;
  if (options.mask.defined()) masks.push_back(against_scores(options.mask, scores, "mask"));
  const Tensor bias =
      options.bias.defined() ? against_scores(options.bias, scores, "bias") : Tensor();
  const DType common = promote(promote(query.dtype(), key.dtype()), value.dtype());
  const DType dtype = is_float(common) ? common : DType::Float32;
  if (contains(scores, 0) || value.dim(3) == 0)
    return zeros(query.shape().with(3, value.dim(3)), dtype);
  if (options.causal)
    masks.push_back(reshape(arange(scores[3]), {1, 1, 1, -1}) <= expand_dims(arange(scores[2]), 1));
  return emit_attention({cast(query, dtype), cast(key, dtype), cast(value, dtype)}, masks, bias,
                        options.seed,
                        {.scale = scale,
                         .gain = 1 / (1 - options.dropout),
                         .dropout = options.dropout,
                         .averages = options.average_if_blind});
}

}  // namespace lockstep
