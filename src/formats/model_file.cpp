#include "formats/model_file.h"

#include "core/fail.h"
#include "formats/keras_archive.h"
#include "formats/keras_weights.h"
#include "formats/legacy/hdf5_model.h"
#include "formats/legacy/named_weights.h"
#include "formats/weight_shards.h"
#include "lockstep/safetensors.h"

namespace lockstep {
namespace {

constexpr const char* kWeightsEnding = ".weights.h5";

bool names_hdf5_model(const std::string& path) {
  return (path.ends_with(".h5") && !path.ends_with(kWeightsEnding)) || path.ends_with(".hdf5") ||
         path.ends_with(".hd5");
}

Hdf5File open_weights(const std::string& path) {
  if (KerasArchive::is_folder(path)) return KerasArchive(path).open_weights();
  const SharedFile file = open_random(path);
  if (looks_like_zip(read_prefix(*file, 4))) return KerasArchive(file).open_weights();
  return path.ends_with(".json") ? open_weight_shards(path) : Hdf5File(file, file->size());
}

}  // namespace

ModelFile read_model_file(const std::string& path) {
  return with_context("cannot load " + path, [&] {
    if (KerasArchive::is_folder(path)) return read_keras_archive(KerasArchive(path));
    const SharedFile file = open_random(path);
    const std::string prefix = read_prefix(*file, 8);
    require(!prefix.empty(), "the file is empty");
    if (looks_like_hdf5(prefix)) return read_hdf5_model(Hdf5File(file, file->size()));
    require(looks_like_zip(prefix), "it is not a Keras model file{}",
            path.ends_with(".safetensors") ? "; safetensors hold weights alone" : "");
    return read_keras_archive(KerasArchive(file));
  });
}

void read_weights_file(const std::string& path, const Layer& network) {
  with_context("cannot load " + path, [&] {
    if (path.ends_with(".safetensors") || path.ends_with(".safetensors.index.json"))
      return read_weights_by_path(path, network);
    const Hdf5File file = open_weights(path);
    if (has_named_weights(file)) {
      read_named_weights(file, network, MatchLayers::ByOrder);
    } else {
      read_layer_weights(file, network);
    }
  });
}

void write_weights_file(const std::string& path, const Layer& network) {
  if (path.ends_with(".safetensors")) return save_safetensors(path, network.named_weights());
  require(path.ends_with(kWeightsEnding),
          "cannot write {}: the path of a weights file must end in {} or .safetensors", path,
          kWeightsEnding);
  Hdf5Writer file;
  write_layer_weights(file, network);
  write_file(path, *file.finish());
}

void check_model_path(const std::string& path) {
  require(!path.ends_with(kWeightsEnding),
          "cannot write {}: Keras reads a path that ends in {} as weights alone", path,
          kWeightsEnding);
  require(path.ends_with(".keras") || names_hdf5_model(path),
          "cannot write {}: a model's path must end in .keras, .h5, .hdf5 or .hd5", path);
}

void write_model_file(const std::string& path, const ModelFile& model) {
  check_model_path(path);
  const auto encode = names_hdf5_model(path) ? encode_hdf5_model : encode_keras_archive;
  write_file(path, *with_context("cannot write " + path, [&] { return encode(model); }));
}

}  // namespace lockstep
