#include "nn/layer_extras.h"

#include "nn/layers/lora.h"
#include "nn/network.h"
#include "runtime/state.h"

namespace lockstep {
namespace {

Config describe_weight_extras(const LayerDefinition::State& owner) {
  Config weights = Config::object();
  for (const auto& weight : owner.weights) {
    Config extras = Config::object();
    if (weight.variable.trainable() != (owner.trainable && weight.trainable))
      extras.set("trainable", weight.variable.trainable());
    if (weight.has_own_options) {
      extras.set("regularizer", weight.regularizer.to_config());
      extras.set("constraint", weight.constraint.to_config());
    }
    if (!extras.keys().empty()) weights.set(std::to_string(weight.number), extras);
  }
  return weights;
}

/// `owner` is null for a layer that has a description of its own. Inside a user's layer nothing can
/// be taken for granted, since its constructor may freeze parts and only its call may build them.
Config describe_extras_within(const Layer& layer, const LayerDefinition::State* owner,
                              bool in_users_layer) {
  const LayerDefinition::State& state = state_of(layer.definition());
  const bool is_network = as_network(layer) != nullptr;
  Config extras = Config::object();
  if (owner != nullptr && (in_users_layer || state.trainable != owner->trainable))
    extras.set("trainable", state.trainable);
  if (owner != nullptr && (in_users_layer || state.compute_dtype != owner->compute_dtype))
    extras.set("dtype", state.compute_dtype == DType::BFloat16 ? "mixed_bfloat16" : "float32");
  in_users_layer |= !is_network && dynamic_cast<const BuiltIn*>(&layer.definition()) == nullptr;
  if (in_users_layer && !state.input_shapes.empty())
    extras.set(kInputShapes, detail::encode(state.input_shapes));
  if (const Lora* lora = Lora::of(layer); owner != nullptr && lora != nullptr && lora->is_enabled())
    extras.set("lora", lora->describe_request());
  if (state.loses_masks) extras.set("loses_masks", true);
  if (const Config weights = describe_weight_extras(state); !weights.keys().empty())
    extras.set("weights", weights);
  if (is_network && owner == nullptr) return extras;

  Config parts = Config::object();
  for (const auto& [attribute, part] : state.parts) {
    if (is_input_layer(part)) continue;
    const Config inner = describe_extras_within(part, &state, in_users_layer);
    if (!inner.keys().empty()) parts.set(attribute, inner);
  }
  if (!parts.keys().empty()) extras.set("parts", parts);
  return extras;
}

}  // namespace

Config describe_extras(const Layer& layer) { return describe_extras_within(layer, nullptr, false); }

void restore_extras(const Layer& layer, const Config& extras) {
  if (extras.is_null()) return;
  LayerDefinition::State& state = state_of(layer.definition());
  state.extras = extras;
  if (extras.has("trainable")) layer.set_trainable(extras["trainable"].boolean());
  if (extras.has("dtype")) layer.set_dtype_policy(extras["dtype"].text());
  if (extras.has("loses_masks")) state.loses_masks = extras["loses_masks"].boolean();
  if (Lora* lora = Lora::of(layer)) lora->restore_request(extras["lora"]);
  for (auto& weight : state.weights) restore_weight_extras(state, weight);
  for (const auto& part : state.parts) restore_part_extras(state, part);
}

void restore_weight_extras(const LayerDefinition::State& owner,
                           LayerDefinition::State::Weight& weight) {
  const Config& extras = owner.extras["weights"][std::to_string(weight.number)];
  if (extras.has("trainable"))
    state_of(weight.variable).options.trainable = extras["trainable"].boolean();
  if (extras.has("regularizer")) {
    weight.set_own_options(Regularizer::from_config(extras["regularizer"]),
                           Constraint::from_config(extras["constraint"]));
  }
}

void restore_part_extras(const LayerDefinition::State& owner,
                         const LayerDefinition::State::Part& part) {
  restore_extras(part.layer, owner.extras["parts"][part.attribute]);
}

void build_as_saved(const Layer& model) {
  // Building a layer may add parts, which the next round finds.
  for (bool has_built = true; has_built;) {
    has_built = false;
    for (const Layer& layer : flatten_layers(model)) {
      const Config& shapes = state_of(layer.definition()).extras[kInputShapes];
      if (layer.built() || shapes.is_null()) continue;
      layer.build(detail::decode<std::vector<Shape>>(shapes));
      has_built = true;
    }
  }
}

}  // namespace lockstep
