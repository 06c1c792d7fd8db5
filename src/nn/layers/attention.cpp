#include <cmath>

#include "nn/activations.h"
#include "nn/layers/built_in.h"
#include "nn/network_run.h"

namespace lockstep {
namespace {

bool is_switched_on(const CallOptions& options, std::string_view argument) {
  return !options.arguments[argument].is_null() && options.arguments[argument].boolean();
}

Tensor keyword_tensor(const CallOptions& options, std::string_view name, const Tensor& otherwise) {
  const std::vector<Tensor> found = options.all_named(name);
  return found.empty() ? otherwise : found[0];
}

class MultiHeadAttentionLayer : public Configured<MultiHeadAttentionOptions> {
 public:
  explicit MultiHeadAttentionLayer(const MultiHeadAttentionOptions& options)
      : Configured("MultiHeadAttention", options) {
    state_of(*this).input_names = {"query", "value", "key"};
    state_of(*this).running_state = random_.variables();
  }

  void build(const std::vector<Shape>& shapes) override {
    expect_inputs(shapes.size());
    const Shape& query = shapes[0];
    for (const Shape& shape : shapes) {
      require(shape.rank() >= 3 && shape.rank() == query.rank(),
              "expected inputs of shape (batch, steps, ..., features) and of one rank, got {}",
              join(shapes));
    }
    name_axes(query.rank());
    const Shape key_heads{options_.num_heads, options_.key_dim};
    const Shape value_heads{options_.num_heads, options_.value_dim.value_or(options_.key_dim)};
    query_ = add_projection("query_dense", "query", query, 1, key_heads);
    key_ = add_projection("key_dense", "key", shapes.back(), 1, key_heads);
    if (options_.use_gate) gate_ = add_projection("_gate_dense", "gate", query, 1, value_heads);
    value_ = add_projection("value_dense", "value", shapes[1], 1, value_heads);
    // The activity of the last one is this layer's own.
    for (const State::Part& part : state_of(*this).parts)
      state_of(part.layer.definition()).activity_regularizer = state_of(*this).activity_regularizer;
    output_ = add_projection("output_dense", "attention_output", query.axes(0, -1) + value_heads, 2,
                             options_.output_shape.value_or(Shape{query.back()}));
  }

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    expect_inputs(inputs.size());
    const bool returns_scores = is_switched_on(options, "return_attention_scores");
    const Tensor query = query_(inputs[0]);
    const Tensor key = key_(inputs.items().back());
    const Tensor value = value_(inputs[1]);
    // A query that may see no key attends evenly in Keras's fused path and in Keras 2, and to
    // nothing elsewhere.
    const bool is_fused = options_.dropout == 0 && !returns_scores && query.rank() == 4;
    AttentionOptions how{.mask = allowed_pairs(inputs, options, count_of(score_axes_)),
                         .dropout = options.training ? options_.dropout : 0,
                         .average_if_blind = is_fused || options.arguments.has(kKeras2Masks)};
    Tensor heads;
    Tensor weights;
    if (query.rank() == 4 && !returns_scores) {
      if (how.dropout > 0) how.seed = random_.bits({3});
      heads = attention(query, key, value, how);
    } else {
      weights = weights_of(query, key, how);
      Tensor kept = weights;
      if (how.dropout > 0)
        kept = weights * dropout_factors(random_, weights.shape(), how.dropout, weights.dtype());
      heads = einsum(text("{},{}->{}", score_axes_, key_axes_, query_axes_), kept, value);
    }
    if (gate_) heads = heads * gate_(inputs[0]);
    const Tensor output = output_(heads).with_mask(inputs[0].mask());
    return returns_scores ? Tensors{output, weights} : Tensors(output);
  }

 private:
  using Projection = std::function<Tensor(const Tensor&)>;

  static void expect_inputs(size_t count) {
    require(count == 2 || count == 3, "expected a query, a value and perhaps a key, got {} inputs",
            count);
  }

  /// All at once, for a call that returns them or has more axes than `attention` takes.
  Tensor weights_of(const Tensor& query, const Tensor& key, const AttentionOptions& how) const {
    const Tensor scores = einsum(text("{},{}->{}", query_axes_, key_axes_, score_axes_),
                                 query * (1 / std::sqrt(options_.key_dim)), key);
    if (!how.mask.defined()) return softmax_over(scores, softmax_axes_);
    const Tensor weights = softmax_over(masked_scores(scores, how.mask), softmax_axes_);
    return how.average_if_blind ? weights : where(how.mask, weights, 0);
  }

  /// Letters for the axes of the heads and of the scores. Axes outside attention_axes act as
  /// batches.
  void name_axes(int rank) {
    Axes attended;
    for (const int axis : options_.attention_axes.value_or(Axes()))
      attended.push_back(normalize_axis(axis, rank));
    for (int axis = 1; !options_.attention_axes && axis < rank - 1; ++axis)
      attended.push_back(axis);
    query_axes_ = key_axes_ = letters_from('a', rank + 1);
    std::string queries;
    std::string keys;
    softmax_axes_.clear();
    for (const int axis : attended) {
      require(axis > 0 && axis < rank - 1,
              "attention_axes must lie between the batch and the features, got axis {} of {}", axis,
              rank);
      key_axes_[axis] = static_cast<char>('A' + axis);
      queries += query_axes_[axis];
      keys += key_axes_[axis];
      softmax_axes_.push_back(-count_of(keys));
    }
    require(!attended.empty(), "option \"attention_axes\" is empty");
    score_axes_ = query_axes_.substr(0, rank);
    std::erase_if(score_axes_, [&](char letter) { return contains(queries, letter); });
    score_axes_ += queries + keys;
  }

  /// A dense layer from the last `summed` axes of `input` to axes of the sizes `output`.
  Projection add_projection(const std::string& attribute, const std::string& name,
                            const Shape& input, int summed, const Shape& output) {
    const std::string from = letters_from('a', summed);
    const std::string to = letters_from('n', output.rank());
    const Layer dense =
        EinsumDense({.equation = text("...{0},{0}{1}->...{1}", from, to),
                     .output_shape = output,
                     .activation = name == "gate" ? "sigmoid" : "linear",
                     .bias_axes = options_.use_bias ? std::optional(to) : std::nullopt,
                     .kernel_initializer = options_.kernel_initializer,
                     .bias_initializer = options_.bias_initializer,
                     .kernel_regularizer = options_.kernel_regularizer,
                     .bias_regularizer = options_.bias_regularizer,
                     .kernel_constraint = options_.kernel_constraint,
                     .bias_constraint = options_.bias_constraint,
                     .name = name});
    state_of(dense.definition()).compute_dtype = compute_dtype();
    add_layer(attribute, dense).build({input});
    return [dense](const Tensor& x) { return dense(x).single(); };
  }

  /// Which keys each query may see, shaped to broadcast against the scores. Undefined if all.
  Tensor allowed_pairs(const Tensors& inputs, const CallOptions& options, int rank) const {
    Tensor allowed;
    const auto restrict_to = [&](const Tensor& pairs) {
      allowed = allowed.defined() ? logical_and(allowed, pairs) : cast(pairs, DType::Bool);
    };
    if (inputs[0].mask().defined()) restrict_to(expand_dims(inputs[0].mask(), -1));
    for (const Tensor& mask :
         {keyword_tensor(options, "value_mask", inputs[1].mask()),
          keyword_tensor(options, "key_mask", inputs.size() == 3 ? inputs[2].mask() : Tensor())}) {
      if (mask.defined()) restrict_to(expand_dims(mask, -2));
    }
    const auto distance = [&] {
      return reshape(arange(inputs[0].dim(1)), {1, -1, 1}) - arange(inputs[1].dim(1));
    };
    if (is_switched_on(options, "use_causal_mask")) restrict_to(distance() >= 0);
    if (options_.sliding_window) restrict_to(abs(distance()) < *options_.sliding_window);
    for (const Tensor& mask : options.all_named("attention_mask")) restrict_to(mask);
    const Config& fixed = options.arguments["attention_mask"];
    if (!fixed.is_null())
      restrict_to(constant(Numbers::from_config(fixed).array.astype(DType::Bool)));
    while (allowed.defined() && allowed.rank() < rank)
      allowed = expand_dims(allowed, -2 * count_of(softmax_axes_) - 1);
    return allowed;
  }

  Projection query_, key_, gate_, value_, output_;
  std::string query_axes_, key_axes_, score_axes_;
  Axes softmax_axes_;
  RandomStream random_{options_.seed};
};

}  // namespace

void MultiHeadAttentionOptions::fields(Fields& field) {
  field("num_heads", num_heads, Rule::positive());
  field("key_dim", key_dim, Rule::positive());
  field("value_dim", value_dim, Rule::positive());
  field("dropout", dropout, Rule::below_one());
  field("output_shape", output_shape, Rule::positive());
  field("attention_axes", attention_axes);
  field("sliding_window", sliding_window, Rule::positive());
  kernel_and_bias_fields(field, *this);
  field("use_gate", use_gate);
  field("seed", seed);
  field.ignore({"flash_attention", "query_shape", "key_shape", "value_shape"});
}

MultiHeadAttention::MultiHeadAttention(const Options& options)
    : Layer(MultiHeadAttentionLayer(options)) {}

}  // namespace lockstep
