#include "formats/network_config.h"

#include <charconv>
#include <map>

#include "formats/config_edits.h"
#include "formats/keras_masks.h"
#include "graph/trace_budget.h"
#include "nn/catalog.h"
#include "nn/layer_extras.h"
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
void drop_unknown_initializers(Config& options, std::vector<std::string>& reasons) {
  for (const std::string& key : std::vector(options.keys())) {
    if (!key.ends_with("_initializer") || !options[key].has("class_name")) continue;
    try {
      Initializer::from_config(options[key]);
    } catch (const Error& error) {
      reasons.emplace_back(error.what());
      options.erase(key);
    }
  }
}

/// Keras 3.0 to 3.15 wrote a `training` into calls that had none, and ran a model by its own mode.
bool overrides_training(const std::string& version) {
  if (!version.starts_with("3.")) return version.empty();
  int minor = 0;
  std::from_chars(version.data() + 2, version.data() + version.size(), minor);
  return minor < 16;
}

void drop_saved_training(Config& call) {
  // With this key, our own files of that time mark a call that is to stay in training.
  if (!call["kwargs"].has("training") || call.has("bound_training")) return;
  Config keywords = call["kwargs"];
  keywords.erase("training");
  call.set("kwargs", keywords);
}

/// Keras 3.16 builds a sequential model only from this.
void add_build_config(Config& object) {
  const Config& layers = object["config"]["layers"];
  if (!has_class(object, {"Sequential"}) || !layers.is_list() || layers.items().size() < 2 ||
      !has_class(layers.at(0), {"InputLayer"}))
    return;
  object.set("build_config",
             Config::object({{"input_shape", layers.at(0)["config"]["batch_shape"]}}));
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

Layer load_network(const Config& stored, const std::string& keras_version) {
  // Our own files have extras, and say there where masks end.
  const bool is_ours = stored.has(kExtras);
  Config config = stored;
  if (is_ours) config = without_named_masks(stored);
  if (!is_ours && keras_version == "3.16.0") config = with_lost_masks(stored);
  // This marks a class that we do not know as a subclassed model.
  if (!config.has("compile_config")) config.set("compile_config", {});
  const Config hard_sigmoid = hard_sigmoid_as_layers();
  const int64_t layers = count_listed(config, "layers");
  require(layers <= kMostLayers, "it has {} layers; the limit is {}", layers, kMostLayers);
  const int64_t calls = count_listed(config, "inbound_nodes");
  require(calls <= kMostLayerCalls, "it has {} calls of layers; the limit is {}", calls,
          kMostLayerCalls);
  const TraceBudget budget(kMostTracedOps);
  const SkipInitializers loading;
  const bool drops_training = overrides_training(keras_version);
  std::vector<std::string> unknown_initializers;
  config = edit_objects(config, [&](Config& object) {
    replace_activations(object, hard_sigmoid, kKeras2HardSigmoid);
    drop_unknown_initializers(object, unknown_initializers);
    if (drops_training) drop_saved_training(object);
    if (!object.has(kKeras2Masks)) return;
    Config keywords = object["kwargs"];
    keywords.set(kKeras2Masks, object[kKeras2Masks]);
    object.set("kwargs", keywords);
  });
  Layer network = load_layer(config, "the model");
  if (!network.built() && config["build_config"]["input_shape"].is_list())
    network.build({detail::decode<Shape>(config["build_config"]["input_shape"])});
  build_as_saved(network);
  require(network.built() || unknown_initializers.empty(),
          "it was saved before it had weights, which cannot be made here: {}",
          join(unknown_initializers, "; "));
  return network;
}

Config describe_network(const Layer& network) {
  expect_no_stray_layers(network);
  const Config hard_sigmoid = hard_sigmoid_as_layers();
  Config described = edit_objects(describe_with_named_masks(network), [&](Config& object) {
    replace_activations(object, kKeras2HardSigmoid, hard_sigmoid);
    add_build_config(object);
    if (!object["kwargs"].has(kKeras2Masks)) return;
    Config keywords = object["kwargs"];
    keywords.erase(kKeras2Masks);
    object.set("kwargs", keywords);
    object.set(kKeras2Masks, true);
  });
  if (!described.has(kExtras)) described.set(kExtras, Config::object());
  // A network's inputs say what it was built for.
  if (as_network(network) == nullptr)
    set_extra(described, kInputShapes, detail::encode(state_of(network.definition()).input_shapes));
  const SharedIds shared = number_shared_layers(network);
  return shared.empty() ? described : with_shared_ids(described, network, shared);
}

}  // namespace lockstep
