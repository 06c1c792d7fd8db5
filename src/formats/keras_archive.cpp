#include "formats/keras_archive.h"

#include "core/fail.h"
#include "formats/keras_weights.h"
#include "formats/legacy/upgrade.h"
#include "formats/network_config.h"
#include "formats/training_config.h"
#include "formats/vocabularies.h"
#include "formats/weight_shards.h"

namespace lockstep {
namespace {

constexpr const char* kArchivedWeights = "model.weights.h5";

}  // namespace

bool KerasArchive::is_folder(const std::string& path) {
  return !path.empty() && !file_exists(path) && file_exists(path + "/config.json");
}

KerasArchive::KerasArchive(const std::string& folder) : folder_(folder + "/") {
  for (const FileEntry& entry : list_folder(folder)) names_.push_back(entry.name);
}

KerasArchive::KerasArchive(const SharedFile& zipped)
    : zip_(std::make_unique<ZipReader>(zipped)), names_(zip_->names()) {}

std::string KerasArchive::read_text(const std::string& name) const {
  const auto stream = zip_ ? zip_->open(name) : nullptr;
  return with_context(name, [&] {
    if (!stream) return read_prefix(folder_ + name, SIZE_MAX);
    const uint64_t most = std::max<uint64_t>(16 << 20, 20 * zip_->file_size());
    require(stream->most_remaining() <= most, "it would expand to {} bytes; the limit is {}",
            stream->most_remaining(), most);
    return stream->read_text(stream->most_remaining());
  });
}

Config KerasArchive::parse(const std::string& name) const {
  const std::string json = read_text(name);
  return with_context(name, [&] { return Config::parse(json); });
}

std::optional<std::string> KerasArchive::read_asset(const std::string& name) const {
  const std::string path = "assets/" + name;
  if (!(zip_ ? contains(names_, path) : file_exists(folder_ + path))) return std::nullopt;
  return read_text(path);
}

Hdf5File KerasArchive::open_weights() const {
  if (zip_) return {zip_->open_whole(kArchivedWeights), zip_->file_size()};
  const bool is_sharded =
      !contains(names_, kArchivedWeights) && contains(names_, "model.weights.json");
  const std::string name = is_sharded ? "model.weights.json" : kArchivedWeights;
  return with_context(name, [&] {
    if (is_sharded) return open_weight_shards(folder_ + name);
    const SharedFile file = open_random(folder_ + name);
    return Hdf5File(file, file->size());
  });
}

ModelFile read_keras_archive(const KerasArchive& archive) {
  require(contains(archive.names(), "config.json"),
          "it is not a Keras model file: it has no config.json, only {}", join(archive.names()));
  const Config config = archive.parse("config.json");
  const Config metadata =
      contains(archive.names(), "metadata.json") ? archive.parse("metadata.json") : Config();
  const Config& stated = metadata["keras_version"];
  const std::string version = stated.is_text() ? stated.text() : "";
  const bool keras2 = is_keras2(version);
  const Config network = keras2 ? upgrade_network(config) : config;
  ModelFile model{load_network(network, version)};
  model.notes = metadata[kNotesKey];

  const Hdf5File weights = archive.open_weights();
  read_vocabularies(archive, weights, model.network, network);
  std::vector<NamedWeight> stored;
  for (const Variable& weight : read_layer_weights(weights, model.network, network))
    stored.push_back({weight, ""});
  model.optimizer_state = find_numbered_arrays(weights, kOptimizerFolder);
  model.compile_config = training_config_of(config);
  if (keras2 && !model.compile_config.is_null()) upgrade_training(model, stored);
  return model;
}

SharedFile encode_keras_archive(const ModelFile& model) {
  const Config config = with_training_config(describe_network(model.network), model.compile_config);
  Hdf5Writer weights;
  write_layer_weights(weights, model.network);
  if (!model.optimizer_variables.empty())
    write_numbered_arrays(weights, kOptimizerFolder, values_of(model.optimizer_variables));
  Config metadata = Config::object({{"keras_version", kKerasVersion}});
  if (!model.notes.is_null()) metadata.set(kNotesKey, model.notes);
  return zip_of({{"metadata.json", file_of_bytes(metadata.dump())},
                 {"config.json", file_of_bytes(config.dump())},
                 {kArchivedWeights, weights.finish()}});
}

}  // namespace lockstep
