#include "formats/legacy/hdf5_model.h"

#include "formats/config_edits.h"
#include "formats/keras_weights.h"
#include "formats/legacy/named_weights.h"
#include "formats/network_config.h"
#include "formats/training_config.h"
#include "formats/vocabularies.h"
#include "nn/catalog.h"
#include "nn/network.h"

namespace lockstep {
namespace {

constexpr const char* kOptimizerWeights = "optimizer_weights";

Config parse_attribute(const Hdf5File& file, const std::string& name) {
  return with_context(name, [&] { return Config::parse(file.read_text("", name)); });
}

/// In this format Keras 3 leaves out the module, which tells the op Add from the layer. Only a
/// layer can be trainable.
void restore_op_module(Config& object) {
  if (object.has("inbound_nodes") && !object.has("module") &&
      !has_class(object, {"Discretization", "InputLayer"}) && !object["config"].has("trainable"))
    object.set("module", module_of_op(described_name(object)));
}

/// Keras's reader of this format takes the items of a tuple from another key.
void flatten_tuple(Config& object) {
  if (has_class(object, {"__tuple__"})) object = Config(object["config"]);
}

/// Keras 3.16 builds a sequential model from this format only if a layer has no module.
Config without_module_of_input(Config description) {
  if (!has_class(description, {"Sequential"})) return description;
  Config options = description["config"];
  options.set("layers", map_items(options["layers"], [](Config layer) {
                if (has_class(layer, {"InputLayer"}))
                  erase_keys(layer, {"module", "registered_name"});
                return layer;
              }));
  description.set("config", options);
  return description;
}

}  // namespace

ModelFile read_hdf5_model(const Hdf5File& file) {
  require(file.has_attribute("", "model_config"),
          "it is an HDF5 file without a model. If it holds weights alone, build the model and "
          "call load_weights");
  const std::string version = file.read_text("", "keras_version");
  const bool keras2 = is_keras2(version);
  require(keras2 || version.starts_with("3."),
          "its Keras version is \"{}\"; files of Keras 2 and 3 can be read", version);
  const Config config = parse_attribute(file, "model_config");
  ModelFile model{load_network(
      keras2 ? upgrade_network(config) : edit_objects(config, restore_op_module), version)};
  expect_vocabularies(model.network);
  const std::vector<NamedWeight> stored =
      read_named_weights(file, model.network, MatchLayers::ByName);
  if (file.has_attribute("", kNotesKey)) model.notes = parse_attribute(file, kNotesKey);
  model.compile_config = training_config_of(config);
  if (model.compile_config.is_null()) {
    if (!file.has_attribute("", "training_config")) return model;
    model.compile_config = parse_attribute(file, "training_config");
    rename_key(model.compile_config, "optimizer_config", "optimizer");
  }
  model.optimizer_state = find_listed_arrays(file, kOptimizerWeights);
  if (keras2) upgrade_training(model, stored);
  return model;
}

SharedFile encode_hdf5_model(const ModelFile& model) {
  require(as_network(model.network) != nullptr,
          "HDF5 holds only sequential and functional models; save this one as .keras");
  Hdf5Writer file;
  file.write_text("", "keras_version", kKerasVersion);
  Config config = with_training_config(
      without_module_of_input(edit_objects(describe_network(model.network), flatten_tuple)),
      model.compile_config);
  Config training = config["compile_config"];
  config.erase("compile_config");
  file.write_text("", "model_config", config.dump());
  if (!model.notes.is_null()) file.write_text("", kNotesKey, model.notes.dump());
  write_named_weights(file, model.network);
  // Keras cannot read training settings that lack an optimizer.
  if (!training["optimizer"].is_null()) {
    rename_key(training, "optimizer", "optimizer_config");
    file.write_text("", "training_config", training.dump());
  }
  if (!model.compile_config["optimizer"].is_null()) {
    write_listed_arrays(file, kOptimizerWeights,
                        std::vector<std::string>(model.optimizer_variables.size(), "variable"),
                        values_of(model.optimizer_variables));
  }
  return file.finish();
}

}  // namespace lockstep
