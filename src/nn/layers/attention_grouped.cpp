#include <cmath>

#include "nn/layers/attend.h"

namespace lockstep {
namespace {

class GroupQueryAttentionLayer : public Configured<GroupQueryAttentionOptions> {
 public:
  explicit GroupQueryAttentionLayer(const GroupQueryAttentionOptions& options)
      : Configured("GroupedQueryAttention", options) {
    require(options.num_query_heads % options.num_key_value_heads == 0,
            "GroupQueryAttention: num_key_value_heads must divide num_query_heads, got {} and {}",
            options.num_key_value_heads, options.num_query_heads);
    state_of(*this).input_names = {"query", "value", "key"};
    state_of(*this).running_state = random_.variables();
  }

  void build(const std::vector<Shape>& shapes) override {
    expect_query_and_value(shapes.size());
    for (const Shape& shape : shapes) expect_axes(shape, {"batch", "steps", "features"});
    const Shape heads{options_.num_query_heads, options_.head_dim};
    const Shape shared{options_.num_key_value_heads, options_.head_dim};
    query_ = add_projection("query", shapes[0], heads);
    key_ = add_projection("key", shapes.back(), shared);
    if (options_.use_gate) gate_ = add_projection("gate", shapes[0], heads);
    value_ = add_projection("value", shapes[1], shared);
    // The activity of the last one is this layer's own.
    for (const State::Part& part : state_of(*this).parts)
      state_of(part.layer.definition()).activity_regularizer = state_of(*this).activity_regularizer;
    output_ = add_projection("output", shapes[0].axes(0, 2) + heads, {shapes[0].back()});
  }

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    expect_query_and_value(inputs.size());
    const bool returns_scores = has_flag(options, "return_attention_scores");
    Attending pattern{.is_causal = has_flag(options, "use_causal_mask"),
                      // So it is in Keras's fused path.
                      .spreads_if_blind = options_.dropout == 0 && !returns_scores,
                      .dropout = options.training ? options_.dropout : 0,
                      .random = &random_};
    add_masks(pattern, inputs, options);
    Tensor weights;
    Tensor heads =
        attend(query_(inputs[0]), key_(inputs.items().back()), value_(inputs[1]),
               1 / std::sqrt(options_.head_dim), pattern, returns_scores ? &weights : nullptr);
    if (gate_) heads = heads * gate_(inputs[0]);
    const Tensor output =
        output_(heads).with_mask(named_tensor(options, "query_mask", inputs[0].mask()));
    return returns_scores ? Tensors{output, weights} : Tensors(output);
  }

 private:
  using Projection = std::function<Tensor(const Tensor&)>;

  Projection add_projection(const std::string& role, const Shape& input, const Shape& output) {
    const bool is_last = role == "output";
    const Layer dense = EinsumDense(
        {.equation = is_last ? "bquh,uhm->bqm" : "bqm,muh->bquh",
         .output_shape = Shape{kUnknown} + output,
         .activation = role == "gate" ? "sigmoid" : "linear",
         .bias_axes =
             options_.use_bias ? std::optional<std::string>(is_last ? "m" : "uh") : std::nullopt,
         .kernel_initializer = options_.kernel_initializer,
         .bias_initializer = options_.bias_initializer,
         .kernel_regularizer = options_.kernel_regularizer,
         .bias_regularizer = options_.bias_regularizer,
         .kernel_constraint = options_.kernel_constraint,
         .bias_constraint = options_.bias_constraint,
         .name = is_last ? "attention_output" : role});
    state_of(dense.definition()).compute_dtype = compute_dtype();
    add_layer(text("_{}_dense", role), dense).build({input});
    return [dense](const Tensor& x) { return dense(x).single(); };
  }

  void add_masks(Attending& pattern, const Tensors& inputs, const CallOptions& options) const {
    const auto restrict_to = [&](Tensor pairs) {
      while (pairs.rank() < 4) pairs = expand_dims(pairs, -3);
      pattern.restrict_to(pairs);
    };
    if (const Tensor mask = named_tensor(options, "query_mask", inputs[0].mask()); mask.defined())
      restrict_to(expand_dims(mask, -1));
    for (const Tensor& mask :
         {named_tensor(options, "value_mask", inputs[1].mask()),
          named_tensor(options, "key_mask", inputs.size() == 3 ? inputs[2].mask() : Tensor())}) {
      if (mask.defined()) restrict_to(expand_dims(mask, -2));
    }
    if (options_.sliding_window) {
      restrict_to(abs(expand_dims(arange(inputs[0].dim(1)), 1) - arange(inputs[1].dim(1))) <
                  *options_.sliding_window);
    }
    for (const Tensor& mask : options.all_named("attention_mask")) restrict_to(mask);
    if (const Config& fixed = options.arguments["attention_mask"]; !fixed.is_null())
      restrict_to(constant(Numbers::from_config(fixed).array.astype(DType::Bool)));
  }

  Projection query_, key_, gate_, value_, output_;
  RandomStream random_{options_.seed};
};

}  // namespace

void GroupQueryAttentionOptions::fields(Fields& field) {
  field("head_dim", head_dim, Rule::positive());
  field("num_query_heads", num_query_heads, Rule::positive());
  field("num_key_value_heads", num_key_value_heads, Rule::positive());
  field("dropout", dropout, Rule::below_one());
  field("sliding_window", sliding_window, Rule::positive());
  kernel_and_bias_fields(field, *this);
  field("use_gate", use_gate);
  field("seed", seed);
  field.ignore({"flash_attention"});
}

GroupQueryAttention::GroupQueryAttention(const Options& options)
    : Layer(GroupQueryAttentionLayer(options)) {}

}  // namespace lockstep
