#include "formats/keras_masks.h"

#include "formats/config_edits.h"
#include "formats/mask_routes.h"
#include "nn/catalog.h"

namespace lockstep {
namespace {

/// Among extras: on an op, that it only makes a mask; on a call, the keywords that only name one.
constexpr const char* kOnlyForKeras = "only_for_keras";
constexpr const char* kWasSequential = "was_sequential";

Config with_mask_arguments(Config layer, const MaskRoutes& routes) {
  std::vector<Config> calls = layer["inbound_nodes"].items();
  for (const MaskRoutes::Argument& argument : routes.arguments) {
    if (layer["name"] != Config(argument.layer)) continue;
    Config& call = calls[argument.call];
    Config keywords = call["kwargs"];
    keywords.set(argument.keyword, argument.tensor);
    call.set("kwargs", keywords);
    Config added = call.has(kExtras) ? call[kExtras][kOnlyForKeras] : Config::list();
    added.push_back(argument.keyword);
    set_extra(call, kOnlyForKeras, added);
  }
  layer.set("inbound_nodes", Config::list(calls));
  return layer;
}

/// Only the outermost model can change its class, since that is part of its weights' paths.
Config name_masks(Config description, const Layer& layer, bool is_outermost,
                  std::vector<std::string>& unmatched) {
  const Network* network = as_network(layer);
  if (network == nullptr) return description;
  MaskRoutes routes(*network);
  append(unmatched, routes.unmatched);
  if (!routes.arguments.empty() && layer.class_name() == "Sequential") {
    if (is_outermost) {
      const Layer functional = make_functional(network->inputs(), network->outputs(), layer.name());
      state_of(functional.definition()).trainable = layer.trainable();
      description = functional.to_config();
      set_extra(description, kWasSequential, true);
    } else {
      unmatched.push_back(routes.arguments.front().layer);
      routes.arguments.clear();
    }
  }
  Config options = description["config"];
  Config layers = map_items(options["layers"], [&](Config inner) {
    if (has_class(inner, {"Sequential", "Functional"}))
      inner = name_masks(inner, layer.get_layer(inner["config"]["name"].text()), false, unmatched);
    return routes.arguments.empty() ? inner : with_mask_arguments(inner, routes);
  });
  for (size_t i = 0; !routes.arguments.empty() && i < routes.operations.size(); ++i) {
    set_extra(routes.operations[i], kOnlyForKeras, true);
    layers.push_back(routes.operations[i]);
  }
  options.set("layers", layers);
  description.set("config", options);
  return description;
}

void remove_named_masks(Config& object) {
  if (const Config& added = object[kExtras][kOnlyForKeras]; added.is_list()) {
    Config keywords = object["kwargs"];
    for (const Config& keyword : added.items()) keywords.erase(keyword.text());
    object.set("kwargs", keywords);
  } else if (object["layers"].is_list()) {
    std::vector<Config> layers = object["layers"].items();
    std::erase_if(layers, [](const Config& layer) { return layer[kExtras].has(kOnlyForKeras); });
    object.set("layers", Config::list(layers));
  } else if (object[kExtras].has(kWasSequential)) {
    object.set("class_name", "Sequential");
  }
}

}  // namespace

bool makes_masks(const Config& config) {
  if (config["mask_zero"] == Config(true) || has_class(config, {"Masking"})) return true;
  return (config.is_list() || config.is_object()) &&
         std::any_of(config.items().begin(), config.items().end(), makes_masks);
}

Config with_lost_masks(const Config& network) {
  if (!makes_masks(network)) return network;
  return edit_objects(network, [](Config& object) {
    if (has_class(object, {"Bidirectional", "ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D", "GRU", "LSTM",
                           "MultiHeadAttention", "RNN", "SimpleRNN", "TimeDistributed"}) &&
        !is_own_code(object))
      set_extra(object, "loses_masks", true);
  });
}

Config describe_with_named_masks(const Layer& network) {
  Config description = network.to_config();
  if (!makes_masks(description)) return description;
  std::vector<std::string> unmatched;
  description = name_masks(description, network, true, unmatched);
  if (!unmatched.empty()) {
    warn(
        text("Keras 3 has no way to treat masks as the layer \"{}\" does. The saved file keeps "
             "its results here, but in Keras those on padded rows may differ",
             unmatched.front()));
  }
  return description;
}

Config without_named_masks(const Config& network) {
  return edit_objects(network, remove_named_masks);
}

}  // namespace lockstep
