#include <map>
#include <mutex>

#include "nn/layer_extras.h"
#include "nn/layers/built_in.h"
#include "nn/layers/operations.h"
#include "nn/network.h"
#include "nn/network_run.h"

// Layers to and from Keras's descriptions. The options that all layers share are handled here.
namespace lockstep {
namespace {

using LayerMaker = std::function<Layer(const Config&)>;

std::mutex registry_mutex;

std::map<std::string, LayerMaker>& registered_layers() {
  static std::map<std::string, LayerMaker> layers;
  return layers;
}

LayerMaker find_registered(const Config& name) {
  const std::scoped_lock lock(registry_mutex);
  const auto found =
      name.is_text() ? registered_layers().find(name.text()) : registered_layers().end();
  return found == registered_layers().end() ? nullptr : found->second;
}

/// A class of the user's never stands for Keras's of the same name, nor Keras's for the user's.
LayerMaker find_maker(const Config& description) {
  const std::string class_name = described_name(description);
  if (description["registered_name"] == Config(kRotaryEmbeddingOfKerasHub))
    return from_options<RotaryEmbedding>;
  const bool is_own = is_own_code(description);
  const auto* built_in = is_own ? nullptr : find_entry(built_in_layers(), class_name);
  if (built_in != nullptr && !contains(built_in->names, class_name)) built_in = nullptr;
  if (built_in != nullptr && description["module"].is_text()) return built_in->make;
  for (const char* key : {"registered_name", "class_name"}) {
    if (LayerMaker registered = find_registered(description[key])) return registered;
  }
  if (built_in != nullptr) return built_in->make;

  constexpr const char* kUnsupported = "this kind of layer is not supported";
  require(!is_own || !description.has(kExtras), "{} until register_layer is called for it",
          kUnsupported);
  // Only a model has training settings.
  require(!description.has("compile_config"),
          "it is a subclassed model, whose call is Python code, which is never run. Build it as a "
          "Sequential, or as keras.Model(inputs, outputs)");
  require(!is_own, "{}: {}", kUnsupported, own_code_refusal("class", description));
  require(class_name != "Lambda", "it holds Python code, which is never run");
  fail(kUnsupported);
}

DType read_policy(const Layer& layer, const Config& dtype) {
  const Config& name = dtype.is_object() ? dtype["config"]["name"] : dtype;
  if (name.is_null() || name == Config("float32")) return DType::Float32;
  // These give the dtype of their tokens or ids there.
  if (is_among(layer, {"Discretization", "Hashing", "IntegerLookup", "StringLookup",
                       "TextVectorization"}) &&
      contains(std::array<Config, 3>{"int32", "int64", "string"}, name))
    return DType::Float32;
  require(name == Config("mixed_bfloat16"),
          "option \"dtype\": only float32 and mixed_bfloat16 are supported, got {}", name);
  return DType::BFloat16;
}

Layer make_layer(const Config& description, Config options) {
  const LayerMaker make = find_maker(description);
  if (described_name(description) == "InputLayer" && !is_own_code(description))
    return make(options);
  const Config common = options;
  for (const char* key : {"name", "trainable", "dtype", "activity_regularizer"}) options.erase(key);
  Layer layer = make(options);
  LayerDefinition::State& state = state_of(layer.definition());
  if (common["name"].is_text()) {
    state.name = common["name"].text();
    state.named_by_user = true;
  }
  if (common["trainable"] == Config(false)) {
    // The layers of a network say for themselves whether they are frozen.
    if (as_network(layer) == nullptr) layer.set_trainable(false);
    state.trainable = false;
  }
  state.compute_dtype = read_policy(layer, common["dtype"]);
  state.activity_regularizer = Regularizer::from_config(common["activity_regularizer"]);
  restore_extras(layer, description[kExtras]);
  return layer;
}

/// Keras leaves the name out of the options of a user's layer whose constructor takes none.
std::string mention_layer(const Config& description, std::string_view place) {
  const std::string class_name = described_name(description);
  for (const Config* name : {&description["config"]["name"], &description["name"]}) {
    if (name->is_text()) return text("layer \"{}\" ({})", name->text(), class_name);
  }
  return text("{} ({})", place, class_name);
}

Layer make_described_layer(const Config& config, std::string_view place) {
  const Config options = config["config"].is_object() ? config["config"] : Config::object();
  return with_context(mention_layer(config, place), [&] {
    // Ops such as Add share their class names with layers.
    return is_operation_module(config["module"])
               ? make_operation(config["module"].text(), described_name(config), options)
               : make_layer(config, options);
  });
}

/// The layers made so far by the outermost from_config of this thread.
///
/// Keras often leaves the id off the first use of a shared layer. So a description with an id is
/// matched by its name and options, and by the id only among equals.
class SharedLayers {
 public:
  SharedLayers() {
    if (outermost_ == nullptr) outermost_ = this;
  }
  ~SharedLayers() {
    if (outermost_ == this) outermost_ = nullptr;
  }
  SharedLayers(const SharedLayers&) = delete;
  SharedLayers& operator=(const SharedLayers&) = delete;

  Layer load(const Config& config, std::string_view place) const {
    size_t digest = 0;
    add_to_digest(config["class_name"], digest);
    add_to_digest(config["config"], digest);
    std::vector<std::pair<Config, Layer>>& equals = outermost_->layers_[digest];
    const Config& id = config[kSharedId];
    for (const Config& wanted : {id, Config()}) {
      for (auto& [known_id, layer] : equals) {
        if (id.is_null() || known_id != wanted) continue;
        known_id = id;
        return layer;
      }
    }
    Layer layer = make_described_layer(config, place);
    if (!is_input_layer(layer)) equals.emplace(equals.begin(), id, layer);
    return layer;
  }

 private:
  static void add_to_digest(const Config& config, size_t& digest) {
    if (!config.is_list() && !config.is_object()) {
      digest = digest * 1'000'003 + std::hash<std::string>()(config.dump());
      return;
    }
    for (size_t i = 0; i < config.items().size(); ++i) {
      if (config.is_list() || config.keys()[i] != kSharedId) add_to_digest(config.at(i), digest);
    }
  }

  static inline thread_local SharedLayers* outermost_ = nullptr;
  /// By digest, the newest first, each with its id.
  std::map<size_t, std::vector<std::pair<Config, Layer>>> layers_;
};

Config describe_class(const Layer& layer, const Config& options) {
  const std::string class_name = layer.class_name();
  if (as_network(layer) != nullptr) {
    return keras_object(class_name == "Sequential" ? "keras" : "keras.src.models.functional",
                        class_name, options);
  }
  if (const auto* built_in = dynamic_cast<const BuiltIn*>(&layer.definition()))
    return built_in->describe(options);
  require(class_name != "Layer",
          "layer \"{}\" cannot be saved: its definition needs a class_name() of its own",
          layer.name());
  return Config::object({{"module", {}},
                         {"class_name", class_name},
                         {"config", options},
                         {"registered_name", class_name}});
}

}  // namespace

void register_layer(const std::string& class_name, LayerMaker make) {
  require(make != nullptr, "register_layer: the function for \"{}\" is empty", class_name);
  const std::scoped_lock lock(registry_mutex);
  registered_layers()[class_name] = std::move(make);
}

Layer load_layer(const Config& description, std::string_view place) {
  return SharedLayers().load(description, place);
}

Layer Layer::from_config(const Config& config) { return load_layer(config, "a layer"); }

Config Layer::to_config() const {
  const LayerDefinition::State& state = state_of(*definition_);
  const Config own = definition_->config();
  Config options = Config::object({{"name", name()}});
  if (!own.has("dtype")) {
    options.set("trainable", state.trainable);
    if (class_name() != "Functional")
      options.set("dtype", state.compute_dtype == DType::BFloat16 ? "mixed_bfloat16" : "float32");
  }
  for (const std::string& key : own.keys()) options.set(key, own[key]);
  if (state.activity_regularizer)
    options.set("activity_regularizer", state.activity_regularizer.to_config());
  Config description = describe_class(*this, options);
  if (const Config extras = describe_extras(*this); !extras.keys().empty())
    description.set(kExtras, extras);
  require(!holds_unsaveable(description),
          "layer \"{}\" cannot be saved: one of its options is a C++ function", name());
  return description;
}

}  // namespace lockstep
