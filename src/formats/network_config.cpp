#include "formats/network_config.h"

#include <map>

#include "formats/config_edits.h"
#include "graph/trace_budget.h"
#include "nn/catalog.h"
#include "nn/network.h"
#include "nn/network_run.h"

namespace lockstep {
namespace {

constexpr int64_t kMostLayers = 10'000;
constexpr int64_t kMostLayerCalls = 10'000;
/// Nesting multiplies calls, so a small config can describe any number of ops.
constexpr int64_t kMostTracedOps = 1'000'000;

/// The items of all the lists that stand under `key`, at any depth.
int64_t count_listed(const Config& config, const char* key) {
  if (!config.is_list() && !config.is_object()) return 0;
  int64_t count = config[key].is_list() ? std::ssize(config[key].items()) : 0;
  for (const Config& item : config.items()) count += count_listed(item, key);
  return count;
}

/// Keras 3 takes a layer as an activation. So the weights, their penalties and the optimizer's
/// state need no rescaling, and Keras 3 trains the model as Keras 2 did.
Config hard_sigmoid_as_layers() {
  const auto layer = [](const char* class_name, const Config& options) {
    return keras_object("keras.layers", class_name, options);
  };
  const Config steps = Config::list(
      {layer("Rescaling", Config::object({{"scale", 0.2}, {"offset", 0.5}})),
       layer("ReLU", Config::object({{"max_value", 1}, {"negative_slope", 0}, {"threshold", 0}}))});
  return layer("Pipeline", Config::object({{"layers", steps}}));
}

/// Whether `config` says all that `wanted` does. Keras adds names and dtypes when it saves again.
bool includes_config(const Config& config, const Config& wanted) {
  if (!wanted.is_list() && !wanted.is_object()) return config == wanted;
  if (config.kind() != wanted.kind()) return false;
  if (wanted.is_list() && config.items().size() != wanted.items().size()) return false;
  for (size_t i = 0; i < wanted.items().size(); ++i) {
    const Config& item = wanted.is_list() ? config.at(i) : config[wanted.keys()[i]];
    if (!includes_config(item, wanted.at(i))) return false;
  }
  return true;
}

void replace_activations(Config& options, const Config& from, const Config& to) {
  for (const char* key : {"activation", "recurrent_activation"}) {
    if (includes_config(options[key], from)) options.set(key, to);
  }
}

/// The file's weights replace whatever an initializer would give, such as a matrix of word vectors.
void drop_unknown_initializers(Config& options) {
  for (const std::string& key : std::vector(options.keys())) {
    if (!key.ends_with("_initializer") || !options[key].has("class_name")) continue;
    try {
      Initializer::from_config(options[key]);
    } catch (const Error&) {
      options.erase(key);
    }
  }
}

bool depends_on_training(const Layer& layer) {
  const std::vector<Layer> layers = flatten_layers(layer);
  return std::any_of(layers.begin(), layers.end(), [](const Layer& inner) {
    if (inner.class_name() == "BatchNormalization") return inner.trainable();
    const Config options = as_network(inner) == nullptr ? inner.definition().config() : Config();
    const std::array keys = {"rate", "stddev", "dropout", "recurrent_dropout"};
    return std::any_of(keys.begin(), keys.end(), [&](const char* key) {
      return options[key].is_number() && options[key].number() > 0;
    });
  });
}

/// The loader has kept kBoundTraining among a call's keyword arguments.
void bind_training(const Network& network) {
  for (const LayerCall* call : network.calls()) {
    const Config bound = call->options.arguments[kBoundTraining];
    if (bound.is_null()) continue;
    auto& options = const_cast<LayerCall*>(call)->options;
    options.arguments.erase(kBoundTraining);
    options.training = bound.boolean();
    if (!options.training && depends_on_training(call->layer)) {
      warn(
          text("\"{}\" is called with training=False, but its dropout and batch statistics will be "
               "on in training, as in Keras 3",
               call->layer.name()));
    }
  }
}

using SharedIds = std::map<const LayerDefinition*, int64_t>;

/// The layers with weights that are parts of several others.
SharedIds number_shared_layers(const Layer& network) {
  SharedIds uses;
  SharedIds ids;
  for (const Layer& owner : flatten_layers(network)) {
    for (const Layer& part : owner.layers()) {
      if (++uses[&part.definition()] == 2 && !part.weights().empty())
        ids.emplace(&part.definition(), std::ssize(ids) + 1);
    }
  }
  return ids;
}

Config with_shared_ids(Config description, const Layer& layer, const SharedIds& ids) {
  if (ids.contains(&layer.definition())) description.set(kSharedId, ids.at(&layer.definition()));
  std::map<std::string, Layer> parts;
  for (const Layer& part : layer.layers()) parts.emplace(part.name(), part);
  const auto mark = [&](const Config& inner) {
    const Config& name = inner["config"]["name"];
    const auto part = name.is_text() ? parts.find(name.text()) : parts.end();
    return part == parts.end() ? inner : with_shared_ids(inner, part->second, ids);
  };
  Config options = description["config"];
  if (options.has("layers")) options.set("layers", map_items(options["layers"], mark));
  if (options.has("layer")) options.set("layer", mark(options["layer"]));
  description.set("config", options);
  return description;
}

}  // namespace

Layer load_network(const Config& config) {
  const Config hard_sigmoid = hard_sigmoid_as_layers();
  const int64_t layers = count_listed(config, "layers");
  require(layers <= kMostLayers, "it has {} layers; the limit is {}", layers, kMostLayers);
  const int64_t calls = count_listed(config, "inbound_nodes");
  require(calls <= kMostLayerCalls, "it has {} calls of layers; the limit is {}", calls,
          kMostLayerCalls);
  const TraceBudget budget(kMostTracedOps);
  const SkipInitializers loading;
  Layer network = Layer::from_config(edit_objects(config, [&](Config& object) {
    replace_activations(object, hard_sigmoid, kKeras2HardSigmoid);
    drop_unknown_initializers(object);
    for (const char* key : {kBoundTraining, kKeras2Masks}) {
      if (!object.has(key)) continue;
      Config keywords = object["kwargs"];
      keywords.set(key, object[key]);
      object.set("kwargs", keywords);
    }
  }));
  if (!network.built() && config["build_config"]["input_shape"].is_list())
    network.build({detail::decode<Shape>(config["build_config"]["input_shape"])});
  for (const Layer& layer : flatten_layers(network)) {
    if (const Network* inner = as_network(layer)) bind_training(*inner);
  }
  return network;
}

Config describe_network(const Layer& network) {
  const Config hard_sigmoid = hard_sigmoid_as_layers();
  bool has_keras2_masks = false;
  Config described = edit_objects(network.to_config(), [&](Config& object) {
    replace_activations(object, kKeras2HardSigmoid, hard_sigmoid);
    if (object["kwargs"]["training"] == Config(true)) object.set(kBoundTraining, true);
    if (!object["kwargs"].has(kKeras2Masks)) return;
    Config keywords = object["kwargs"];
    keywords.erase(kKeras2Masks);
    object.set("kwargs", keywords);
    object.set(kKeras2Masks, true);
    has_keras2_masks = true;
  });
  if (has_keras2_masks) {
    warn(
        text("\"{}\" treats masks as Keras 2 did, here and in the saved file. Keras 3 runs that "
             "file by its own rules, so its results on padded rows may differ",
             network.name()));
  }
  const SharedIds shared = number_shared_layers(network);
  return shared.empty() ? described : with_shared_ids(described, network, shared);
}

}  // namespace lockstep
