#include "nn/layers/attend.h"

// Attention and AdditiveAttention, which differ only in their scores.
namespace lockstep {
namespace {

/// (..., queries, keys, features)
Tensor sums_of_pairs(const Tensor& query, const Tensor& key) {
  return expand_dims(query, -2) + expand_dims(key, -3);
}

template <class Options>
class SingleHeadAttention : public Configured<Options> {
 public:
  SingleHeadAttention(const std::string& class_name, const Options& options)
      : Configured<Options>(class_name, options) {
    state_of(*this).running_state = random_.variables();
  }

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    expect_query_and_value(inputs.size());
    const Tensor& query = inputs[0];
    const Tensor& value = inputs[1];
    const Tensor& key = inputs.items().back();
    require(query.rank() >= 2 && key.rank() == query.rank() && value.rank() == query.rank() &&
                key.dim(-1) == query.dim(-1) && key.dim(-2) == value.dim(-2),
            "expected a query of shape (batch, steps, features), and a key with its features and "
            "the value's steps; got the query {}, the value {} and the key {}",
            query.shape(), value.shape(), key.shape());
    Tensor query_mask = named_tensor(options, "query_mask");
    Tensor value_mask = named_tensor(options, "value_mask");
    if (!query_mask.defined() && !value_mask.defined())
      std::tie(query_mask, value_mask) = std::pair(query.mask(), value.mask());
    Attending pattern{.is_causal = has_flag(options, "use_causal_mask"),
                      .dropout = options.training ? this->options_.dropout : 0,
                      .random = &random_};
    if (value_mask.defined()) pattern.restrict_to(expand_dims(value_mask, -2));

    const bool returns_scores = has_flag(options, "return_attention_scores");
    Tensor output = returns_scores ? Tensor() : without_scores(query, key, value, pattern);
    Tensor weights;
    if (!output.defined()) {
      weights = drop_attention(attention_weights(scores(query, key), pattern), pattern);
      output = matmul(weights, value);
    }
    if (query_mask.defined())
      output =
          where(cast(expand_dims(query_mask, -1), DType::Bool), output, 0).with_mask(query_mask);
    return returns_scores ? Tensors{output, weights} : Tensors(output);
  }

  // Keras takes the masks as one list.
  void describe_call(Config& /*positional*/, Config& keywords) const override {
    std::vector<Config> masks = {keywords["query_mask"], keywords["value_mask"]};
    if (masks[0].is_null() && masks[1].is_null()) {
      if (!keywords["mask"].is_object()) return;
      masks[0] = keywords["mask"];
    }
    keywords.erase("query_mask");
    keywords.erase("value_mask");
    keywords.set("mask", Config::list(masks));
  }

 private:
  virtual Tensor scores(const Tensor& query, const Tensor& key) const = 0;
  /// The output, if there is a way that does not hold all scores at once.
  virtual Tensor without_scores(const Tensor& /*query*/, const Tensor& /*key*/,
                                const Tensor& /*value*/, const Attending& /*pattern*/) const {
    return {};
  }

  RandomStream random_{this->options_.seed};
};

class AttentionLayer : public SingleHeadAttention<SingleHeadAttentionOptions> {
 public:
  using SingleHeadAttention::SingleHeadAttention;

  void build(const std::vector<Shape>& /*shapes*/) override {
    if (options_.use_scale) scale_ = add_weight("scale", {}, {.initializer = "ones"});
    if (!is_dot()) weight_ = add_weight("concat_score_weight", {}, {.initializer = "ones"});
  }

 private:
  bool is_dot() const { return options_.score_mode == "dot"; }
  Tensor scaled(const Tensor& x) const { return scale_.defined() ? x * scale_ : x; }

  Tensor scores(const Tensor& query, const Tensor& key) const override {
    return is_dot() ? matmul(scaled(query), moveaxis(key, -1, -2))
                    : weight_ * sum(tanh(scaled(sums_of_pairs(query, key))), {-1});
  }

  Tensor without_scores(const Tensor& query, const Tensor& key, const Tensor& value,
                        const Attending& pattern) const override {
    if (!is_dot() || query.rank() != 3 || key.dim(0) != query.dim(0) ||
        value.dim(0) != query.dim(0))
      return {};
    Attending of_head = pattern;
    if (pattern.allowed.defined()) of_head.allowed = expand_dims(pattern.allowed, -3);
    return squeeze(attend(expand_dims(scaled(query), 2), expand_dims(key, 2), expand_dims(value, 2),
                          1, of_head),
                   2);
  }

  Variable scale_, weight_;
};

class AdditiveAttentionLayer : public SingleHeadAttention<AdditiveAttentionOptions> {
 public:
  using SingleHeadAttention::SingleHeadAttention;

  void build(const std::vector<Shape>& shapes) override {
    if (options_.use_scale) scale_ = add_weight("scale", {shapes[0].dim(-1)});
  }

 private:
  Tensor scores(const Tensor& query, const Tensor& key) const override {
    const Tensor features = tanh(sums_of_pairs(query, key));
    return sum(scale_.defined() ? features * scale_ : features, {-1});
  }

  Variable scale_;
};

}  // namespace

void SingleHeadAttentionOptions::fields(Fields& field) {
  field("use_scale", use_scale);
  field("score_mode", score_mode, Rule::one_of({"dot", "concat"}));
  field("dropout", dropout, Rule::below_one());
  field("seed", seed);
}

Attention::Attention(const Options& options) : Layer(AttentionLayer("Attention", options)) {}

void AdditiveAttentionOptions::fields(Fields& field) {
  field("use_scale", use_scale);
  field("dropout", dropout, Rule::below_one());
  field("seed", seed);
}

AdditiveAttention::AdditiveAttention(const Options& options)
    : Layer(AdditiveAttentionLayer("AdditiveAttention", options)) {}

}  // namespace lockstep
