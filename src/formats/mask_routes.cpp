#include "formats/mask_routes.h"

#include "formats/keras_masks.h"
#include "nn/catalog.h"
#include "nn/network_run.h"

namespace lockstep {
namespace {

Config keras_tensor(const Config& history, const Shape& shape, DType dtype) {
  return Config::object({{"class_name", "__keras_tensor__"},
                         {"config", Config::object({{"shape", detail::encode(shape)},
                                                    {"dtype", to_string(dtype)},
                                                    {"keras_history", history}})}});
}

bool runs_along_time(const Layer& layer) {
  return is_recurrent(layer) || is_among(layer, {"TimeDistributed"});
}

bool keeps_mask_that_keras_loses(const Layer& layer) {
  return (runs_along_time(layer) || is_attention(layer)) &&
         !state_of(layer.definition()).loses_masks;
}

/// Unlike MultiHeadAttention, these leave the masks on their inputs.
bool is_other_attention(const Layer& layer) {
  return is_single_head_attention(layer) || is_among(layer, {"GroupedQueryAttention"});
}

bool follows_keras2(const LayerCall& call) { return call.options.arguments.has(kKeras2Masks); }

}  // namespace

MaskRoutes::MaskRoutes(const Network& network) {
  std::map<const LayerDefinition*, int64_t> counts;
  for (const LayerCall* call : network.calls())
    call_numbers_[call] = counts[&call->layer.definition()]++;
  for (const LayerCall* call : network.schedule()) {
    if (!is_input_layer(call->layer) && !state_of(call->layer.definition()).is_operation)
      follow(*call);
  }
}

void MaskRoutes::follow(const LayerCall& call) {
  const std::vector<Symbol> inputs = call.all_inputs();
  std::optional<Mask> mask = mask_of(inputs[0]);
  if (const std::vector<Symbol> named = call.options.all_named("mask"); !named.empty()) {
    mask = Mask{tensor_of(named[0]), true};
  } else if (mask && has_mask_argument(call.layer)) {
    mask->is_removed = false;
    if (inputs.size() == 1) {
      pass(call, "mask", *mask);
    } else if (!is_recurrent(call.layer)) {
      pass(call, "mask", {{}, mask->reaches_keras});
    } else if (follows_keras2(call)) {
      pass(call, "mask", {mask->tensor, false});
    }
  }
  if (is_attention(call.layer)) follow_attention(call);
  if (is_other_attention(call.layer)) follow_other_attention(call);
  const std::optional<Mask> after = mask_after(call, mask);
  // States and attention's scores have none.
  const bool only_sequences = is_recurrent(call.layer) || as_network(call.layer) != nullptr;
  const bool has_scores = is_attention(call.layer) || is_other_attention(call.layer);
  for (int i = 0; after && i < (has_scores ? 1 : count_of(call.outputs)); ++i) {
    if (!only_sequences || call.outputs[i].shape.rank() > 2) masks_[{&call, i}] = *after;
  }
}

void MaskRoutes::follow_attention(const LayerCall& call) {
  const std::vector<Symbol> inputs = call.all_inputs();
  for (size_t i = 1; i < inputs.size(); ++i) {
    const std::optional<Mask> mask = mask_of(inputs[i]);
    if (mask && !mask->is_removed) pass(call, i == 1 ? "value_mask" : "key_mask", *mask);
  }
  for (const Symbol& input : inputs) {
    const auto found = masks_.find({call_of(input), output_index_of(input)});
    if (found == masks_.end()) continue;
    found->second.reaches_keras = false;
    found->second.is_removed = !follows_keras2(call);
    if (state_of(call.layer.definition()).loses_masks) masks_.erase(found);
  }
}

void MaskRoutes::follow_other_attention(const LayerCall& call) {
  const std::vector<Symbol> inputs = call.all_inputs();
  // Those of a single head go into one list, which cannot be added to.
  const bool is_listed = is_single_head_attention(call.layer);
  if (is_listed && !call.options.tensors.empty()) return;
  constexpr std::array kKeywords = {"query_mask", "value_mask", "key_mask"};
  for (size_t i = 0; i < std::min<size_t>(inputs.size(), is_listed ? 2 : 3); ++i) {
    const std::optional<Mask> mask = mask_of(inputs[i]);
    if (mask && !mask->is_removed)
      pass(call, kKeywords[i], is_listed ? Mask{{}, mask->reaches_keras} : *mask);
  }
}

void MaskRoutes::pass(const LayerCall& call, const char* keyword, const Mask& mask) {
  if (mask.reaches_keras || !call.options.all_named(keyword).empty()) return;
  if (mask.tensor.is_null()) return unmatched.push_back(call.layer.name());
  arguments.push_back(Argument{call.layer.name(), call_numbers_.at(&call), keyword, mask.tensor});
}

std::optional<MaskRoutes::Mask> MaskRoutes::mask_after(const LayerCall& call,
                                                       const std::optional<Mask>& given) {
  const Layer& layer = call.layer;
  const Symbol input = call.all_inputs()[0];
  const Shape& shape = input.shape();
  if (is_among(layer, {"Embedding"}) && makes_masks(layer.definition().config()))
    return Mask{add_operation("NotEqual", {tensor_of(input), 0}, shape), true};
  if (is_among(layer, {"Masking"})) {
    const Config differs = add_operation(
        "NotEqual", {tensor_of(input), layer.definition().config()["mask_value"]}, shape);
    return Mask{add_operation("Any", {differs}, shape.axes(0, -1)), true};
  }
  if (is_elementwise_merge(layer) || is_among(layer, {"Concatenate"})) return merged_mask(call);
  if (as_network(layer) != nullptr) {
    if (!given && !makes_masks(layer.definition().config())) return {};
    return Mask{{},
                (!given || given->reaches_keras) &&
                    std::ranges::none_of(flatten_layers(layer), keeps_mask_that_keras_loses)};
  }
  if (!given) return {};
  if (runs_along_time(layer)) {
    if (state_of(layer.definition()).loses_masks) return {};
    return Mask{given->tensor, false};
  }
  return layer.definition().passes_mask() || is_attention(layer) || is_other_attention(layer)
             ? given
             : std::nullopt;
}

std::optional<MaskRoutes::Mask> MaskRoutes::merged_mask(const LayerCall& call) {
  const Shape& shape = call.outputs[0].shape;
  const bool concatenates = !is_elementwise_merge(call.layer);
  const bool keeps_steps =
      !concatenates ||
      normalize_axis(static_cast<int>(call.layer.definition().config()["axis"].integer()),
                     shape.rank()) == shape.rank() - 1;
  std::optional<Mask> merged;
  for (const Symbol& input : call.all_inputs()) {
    const std::optional<Mask> mask = mask_of(input);
    if (!mask || (concatenates && mask->is_removed)) {
      if (keeps_steps && !follows_keras2(call)) return {};
      continue;
    }
    if (!merged) merged = mask;
    merged->reaches_keras &= mask->reaches_keras;
    merged->is_removed |= mask->is_removed;
    if (!keeps_steps || mask->tensor.is_null()) merged->tensor = {};
    if (merged->tensor.is_null() || merged->tensor == mask->tensor) continue;
    merged->tensor = add_operation(follows_keras2(call) ? "LogicalAnd" : "LogicalOr",
                                   {merged->tensor, mask->tensor}, shape.axes(0, -1));
    // Keras 3 merges only the inputs that are valid at a step, and Keras 2 merged all.
    if (follows_keras2(call) && !concatenates) unmatched.push_back(call.layer.name());
  }
  if (merged && follows_keras2(call)) merged->reaches_keras = false;
  return merged;
}

std::optional<MaskRoutes::Mask> MaskRoutes::mask_of(const Symbol& symbol) const {
  const auto found = masks_.find({call_of(symbol), output_index_of(symbol)});
  return found == masks_.end() ? std::nullopt : std::optional(found->second);
}

Config MaskRoutes::tensor_of(const Symbol& symbol) const {
  return keras_tensor(Config::list({symbol.layer().name(), call_numbers_.at(call_of(symbol)),
                                    output_index_of(symbol)}),
                      symbol.shape(), symbol.dtype());
}

Config MaskRoutes::add_operation(const char* class_name, const std::vector<Config>& operands,
                                 const Shape& shape) {
  const std::string name = text("lockstep_mask_{}", operations.size());
  Config options = Config::object({{"name", name}});
  if (std::string_view(class_name) == "Any") options.set("axis", -1);
  Config operation = keras_object("keras.src.ops.numpy", class_name, options);
  operation.set("name", name);
  operation.set("inbound_nodes", Config::list({Config::object({{"args", Config::list(operands)},
                                                               {"kwargs", Config::object()}})}));
  operations.push_back(operation);
  return keras_tensor(Config::list({name, 0, 0}), shape, DType::Bool);
}

}  // namespace lockstep
