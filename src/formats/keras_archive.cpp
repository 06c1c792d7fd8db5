#include "formats/keras_archive.h"

#include "core/fail.h"
#include "formats/keras_weights.h"
#include "formats/legacy/upgrade.h"
#include "formats/network_config.h"

namespace lockstep {
namespace {

Config parse_entry(const ZipReader& archive, const std::string& name) {
  const uint64_t most = std::max<uint64_t>(16 << 20, 20 * archive.file_size());
  const auto stream = archive.open(name);
  return with_context(name, [&] {
    require(stream->most_remaining() <= most, "it would expand to {} bytes; the limit is {}",
            stream->most_remaining(), most);
    return Config::parse(stream->read_text(stream->most_remaining()));
  });
}

bool is_from_keras2(const ZipReader& archive) {
  if (!contains(archive.names(), "metadata.json")) return false;
  const Config version = parse_entry(archive, "metadata.json")["keras_version"];
  return version.is_text() && is_keras2(version.text());
}

}  // namespace

Hdf5File open_archived_weights(const ZipReader& archive) {
  return Hdf5File(archive.read("model.weights.h5"), archive.file_size());
}

ModelFile read_keras_archive(const ZipReader& archive) {
  require(contains(archive.names(), "config.json"),
          "it is not a Keras model file: it has no config.json, only {}", join(archive.names()));
  const Config config = parse_entry(archive, "config.json");
  const bool keras2 = is_from_keras2(archive);
  const Config network = keras2 ? upgrade_network(config) : config;
  ModelFile model{load_network(network)};

  const Hdf5File weights = open_archived_weights(archive);
  std::vector<NamedWeight> stored;
  for (const Variable& weight : read_layer_weights(weights, model.network, network))
    stored.push_back({weight, ""});
  model.optimizer_state = read_numbered_arrays(weights, kOptimizerFolder);
  if (config["compile_config"].is_object() && !config["compile_config"].keys().empty()) {
    model.compile_config = config["compile_config"];
    if (keras2) upgrade_training(model, stored);
  }
  return model;
}

std::string encode_keras_archive(const ModelFile& model) {
  Config config = describe_network(model.network);
  if (!model.compile_config.is_null()) config.set("compile_config", model.compile_config);
  Hdf5Writer weights;
  write_layer_weights(weights, model.network);
  if (!model.optimizer_state.empty())
    write_numbered_arrays(weights, kOptimizerFolder, model.optimizer_state);
  return make_zip({{"metadata.json", Config::object({{"keras_version", kKerasVersion}}).dump()},
                   {"config.json", config.dump()},
                   {"model.weights.h5", weights.image()}});
}

}  // namespace lockstep
