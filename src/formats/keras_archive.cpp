#include "formats/keras_archive.h"

#include "core/fail.h"
#include "formats/keras_weights.h"
#include "io/zip.h"
#include "nn/layer_state.h"

namespace lockstep {
namespace {

/// The version whose files ours follow.
constexpr const char* kKerasVersion = "3.15.0";

}  // namespace

ModelFile read_keras_archive(const std::string& path) {
  const ZipReader archive(path);
  require(contains(archive.names(), "config.json"),
          "it is not a Keras model file: it has no config.json, only {}", join(archive.names()));
  const Config config =
      with_context("config.json", [&] { return Config::parse(archive.read("config.json")); });
  const SkipInitializers loading;
  ModelFile model{Layer::from_config(config)};
  if (!model.network.built() && config["build_config"]["input_shape"].is_list()) {
    model.network.build({detail::decode<Shape>(config["build_config"]["input_shape"])});
  }
  if (config["compile_config"].is_object() && !config["compile_config"].keys().empty())
    model.compile_config = config["compile_config"];

  const Hdf5File weights(archive.read("model.weights.h5"));
  read_layer_weights(weights, model.network);
  model.optimizer_state = read_numbered_arrays(weights, kOptimizerFolder);
  return model;
}

std::string encode_keras_archive(const ModelFile& model) {
  Config config = model.network.to_config();
  if (!model.compile_config.is_null()) config.set("compile_config", model.compile_config);
  Hdf5File weights;
  write_layer_weights(weights, model.network);
  if (!model.optimizer_state.empty())
    write_numbered_arrays(weights, kOptimizerFolder, model.optimizer_state);
  return make_zip({{"metadata.json", Config::object({{"keras_version", kKerasVersion}}).dump()},
                   {"config.json", config.dump()},
                   {"model.weights.h5", weights.image()}});
}

}  // namespace lockstep
