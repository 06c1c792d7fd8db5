#include "formats/model_file.h"

#include "core/fail.h"
#include "formats/hdf5.h"
#include "formats/keras_archive.h"
#include "formats/keras_weights.h"
#include "io/zip.h"

namespace lockstep {

ModelFile read_model_file(const std::string& path) {
  return with_context("cannot load " + path, [&] {
    const std::string prefix = read_prefix(path, 8);
    require(!prefix.empty(), "the file is empty");
    require(!looks_like_hdf5(prefix), "it is a legacy HDF5 file; only .keras files can be read");
    require(looks_like_zip(prefix), "it is not a Keras model file");
    return read_keras_archive(path);
  });
}

void read_weights_file(const std::string& path, const Layer& network) {
  with_context("cannot load " + path, [&] {
    const bool is_archive = looks_like_zip(read_prefix(path, 4));
    read_layer_weights(Hdf5File(is_archive ? ZipReader(path).read("model.weights.h5")
                                           : read_prefix(path, SIZE_MAX)),
                       network);
  });
}

void write_weights_file(const std::string& path, const Layer& network) {
  require(path.ends_with(".weights.h5"),
          "cannot write {}: the path of a weights file must end in .weights.h5", path);
  Hdf5File file;
  write_layer_weights(file, network);
  write_file(path, file.image());
}

void check_model_path(const std::string& path) {
  require(path.ends_with(".keras"), "cannot write {}: a model's path must end in .keras", path);
}

void write_model_file(const std::string& path, const ModelFile& model) {
  check_model_path(path);
  write_file(path,
             with_context("cannot write " + path, [&] { return encode_keras_archive(model); }));
}

}  // namespace lockstep
