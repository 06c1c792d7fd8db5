#include <map>

#include "formats/config_edits.h"
#include "formats/legacy/upgrade.h"
#include "formats/network_config.h"
#include "nn/catalog.h"

// The classes and options of Keras 2's layers.
namespace lockstep {
namespace {

/// Tuples, shapes and arrays were written as objects.
void unwrap_python_value(Config& object) {
  if (has_class(object, {"__tuple__", "TensorShape", "__tensor_shape__"})) {
    object = Config(object[object.has("items") ? "items" : "config"]);
  } else if (object["type"] == Config("ndarray")) {
    object = Config(object["value"]);
  } else if (has_class(object, {"__numpy__", "__tensor__"})) {
    object = Config(object["config"]["value"]);
  }
}

std::string current_class(const std::string& class_name) {
  static const std::map<std::string, std::string> renamed = {
      {"Model", "Functional"},
      {"Addons>GroupNormalization", "GroupNormalization"},
      {"BatchNormalizationV1", "BatchNormalization"},
      {"BatchNormalizationV2", "BatchNormalization"},
      {"SyncBatchNormalization", "BatchNormalization"},
      {"CuDNNGRU", "GRU"},
      {"CuDNNLSTM", "LSTM"},
      {"UnifiedGRU", "GRU"},
      {"UnifiedLSTM", "LSTM"},
      {"ThresholdedReLU", "ReLU"},
  };
  return renamed.contains(class_name) ? renamed.at(class_name) : class_name;
}

void upgrade_common_options(Config& options) {
  erase_keys(options, {"batch_input_shape", "input_shape", "input_length", "rng_type"});
  if (options["name"].is_text()) options.set("name", upgrade_name(options["name"].text()));
  // An early Embedding gave the type of its input here.
  if (options["dtype"].is_text() && options["dtype"].text().find("int") != std::string::npos)
    options.erase("dtype");
  for (const std::string& key : std::vector(options.keys())) {
    if (key.ends_with("activation") && options[key] == Config("hard_sigmoid"))
      options.set(key, kKeras2HardSigmoid);
    if (key.ends_with("activation") && options[key] == Config("softmax_v2"))
      options.set(key, "softmax");
    if (key.ends_with("_initializer"))
      options.set(key, edit_objects(options[key], [](Config& object) { object.erase("dtype"); }));
  }
}

/// `class_name` is the one in the file.
void upgrade_own_options(const std::string& class_name, Config& options) {
  const std::string current = current_class(class_name);
  if (current == "BatchNormalization") {
    erase_keys(options, {"fused", "synchronized"});
    if (options["axis"].is_list() && options["axis"].items().size() == 1)
      options.set("axis", options["axis"].at(0));
  } else if (current == "LSTM" || current == "GRU" || current == "SimpleRNN") {
    erase_keys(options, {"implementation", "input_dim"});
    if (current == "GRU" && !options.has("reset_after"))
      options.set("reset_after", class_name == "CuDNNGRU");
  } else if (current == "GRUCell" && !options.has("reset_after")) {
    options.set("reset_after", false);
  } else if (current.starts_with("DepthwiseConv") || current.starts_with("SeparableConv")) {
    // These had the options of a plain convolution too, and used none of them.
    erase_keys(options, {"kernel_initializer", "kernel_regularizer", "kernel_constraint"});
  } else if (current == "MultiHeadAttention") {
    erase_keys(options, {"query_shape", "key_shape", "value_shape"});
  } else if (current == "RandomContrast" && options["factor"].is_number()) {
    // In Keras 3, one number only raises the contrast.
    options.set("factor", Config::list({options["factor"], options["factor"]}));
  } else if (current == "LeakyReLU") {
    rename_key(options, "alpha", "negative_slope");
  } else if (class_name == "ThresholdedReLU") {
    rename_key(options, "theta", "threshold");
  }
  if (options["groups"] == Config(1) && current != "GroupNormalization") options.erase("groups");
}

/// Keras 2.0 and 2.1 still had one Merge layer with a mode.
void split_merge_layer(Config& object) {
  static const std::map<std::string, std::string> classes = {{"sum", "Add"},
                                                             {"mul", "Multiply"},
                                                             {"ave", "Average"},
                                                             {"max", "Maximum"},
                                                             {"concat", "Concatenate"}};
  const Config& old = object["config"];
  if (!has_class(object, {"Merge"}) || !old["mode"].is_text() ||
      !classes.contains(old["mode"].text()))
    return;
  const std::string& class_name = classes.at(old["mode"].text());
  Config options = Config::object({{"name", old["name"]}});
  if (class_name == "Concatenate") options.set("axis", old["concat_axis"]);
  object.set("class_name", class_name);
  object.set("config", options);
}

const Config& layers_of(const Config& options) {
  return options.is_list() ? options : options["layers"];
}

/// The InputLayer that the first layer of a sequential model implies; null if it gives no shape.
Config implied_input(const Config& first) {
  const Config& options = first["config"];
  if (has_class(first, {"Sequential", "Model", "Functional"})) {
    const Config& layers = layers_of(options);
    return layers.items().empty() ? Config() : implied_input(layers.at(0));
  }
  if (!options["batch_input_shape"].is_list()) return {};
  const std::string name = options["name"].is_text() ? options["name"].text() : "first";
  return keras_object("keras.layers", "InputLayer",
                      Config::object({{"batch_input_shape", options["batch_input_shape"]},
                                      {"dtype", options["dtype"]},
                                      {"name", name + "_input"}}));
}

Config with_input_layer(const Config& sequential) {
  std::vector<Config> layers = layers_of(sequential).items();
  if (!layers.empty() && !has_class(layers[0], {"InputLayer"})) {
    const Config input = implied_input(layers[0]);
    if (!input.is_null()) layers.insert(layers.begin(), input);
  }
  Config options = sequential.is_list() ? Config::object() : sequential;
  options.set("layers", Config::list(layers));
  return options;
}

Config upgrade_layer(Config description) {
  // This one moved from TensorFlow Addons into Keras.
  if (description["registered_name"] == Config("Addons>GroupNormalization"))
    description.erase("module");
  if (is_own_code(description)) return description;
  const std::string class_name = described_name(description);
  const std::string current = current_class(class_name);
  Config options = description["config"];
  if (current == "Sequential") options = with_input_layer(options);
  if (!options.is_object()) return description;

  if (current == "InputLayer") {
    rename_key(options, "batch_input_shape", "batch_shape");
    if (options["dtype"].is_null()) options.erase("dtype");
    if (options["name"].is_text()) options.set("name", upgrade_name(options["name"].text()));
  } else {
    upgrade_common_options(options);
    upgrade_own_options(class_name, options);
  }
  if (current == "Sequential" || current == "Functional")
    options.set("layers", map_items(options["layers"], upgrade_layer));
  if (current == "StackedRNNCells")
    options.set("cells", map_items(options["cells"], upgrade_layer));
  if (current == "Functional") upgrade_calls(options);
  for (const char* key :
       {"layer", "backward_layer", "cell", "activation", "recurrent_activation"}) {
    if (options[key].has("class_name")) options.set(key, upgrade_layer(options[key]));
  }

  Config upgraded = description;
  upgraded.set("class_name", current);
  upgraded.set("config", options);
  if (upgraded["name"].is_text()) upgraded.set("name", upgrade_name(upgraded["name"].text()));
  return upgraded;
}

}  // namespace

std::string upgrade_name(std::string name) {
  std::replace(name.begin(), name.end(), '/', '_');
  return name;
}

Config upgrade_network(const Config& description) {
  return keep_keras2_masks(upgrade_layer(
      edit_objects(edit_objects(description, unwrap_python_value), split_merge_layer)));
}

}  // namespace lockstep
