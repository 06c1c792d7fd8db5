#include "formats/model_file.h"

#include "core/fail.h"
#include "formats/keras_archive.h"
#include "formats/keras_weights.h"
#include "formats/legacy/hdf5_model.h"
#include "formats/legacy/named_weights.h"
#include "io/zip.h"

namespace lockstep {
namespace {

constexpr const char* kWeightsEnding = ".weights.h5";

bool names_hdf5_model(const std::string& path) {
  return (path.ends_with(".h5") && !path.ends_with(kWeightsEnding)) || path.ends_with(".hdf5") ||
         path.ends_with(".hd5");
}

Hdf5File open_hdf5(const RandomFile& file) {
  require(looks_like_hdf5(read_prefix(file, 8)), "it is not HDF5");
  return Hdf5File(read_prefix(file, SIZE_MAX), file.size());
}

}  // namespace

ModelFile read_model_file(const std::string& path) {
  return with_context("cannot load " + path, [&] {
    const std::shared_ptr<const RandomFile> file = open_random(path);
    const std::string prefix = read_prefix(*file, 8);
    require(!prefix.empty(), "the file is empty");
    if (looks_like_hdf5(prefix)) return read_hdf5_model(open_hdf5(*file));
    require(looks_like_zip(prefix), "it is not a Keras model file");
    return read_keras_archive(ZipReader(file));
  });
}

void read_weights_file(const std::string& path, const Layer& network) {
  with_context("cannot load " + path, [&] {
    const std::shared_ptr<const RandomFile> bytes = open_random(path);
    const Hdf5File file = looks_like_zip(read_prefix(*bytes, 4))
                              ? open_archived_weights(ZipReader(bytes))
                              : open_hdf5(*bytes);
    if (has_named_weights(file)) {
      read_named_weights(file, network, MatchLayers::ByOrder);
    } else {
      read_layer_weights(file, network);
    }
  });
}

void write_weights_file(const std::string& path, const Layer& network) {
  require(path.ends_with(kWeightsEnding),
          "cannot write {}: the path of a weights file must end in {}", path, kWeightsEnding);
  Hdf5Writer file;
  write_layer_weights(file, network);
  write_file(path, file.image());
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
  write_file(path, with_context("cannot write " + path, [&] { return encode(model); }));
}

}  // namespace lockstep
