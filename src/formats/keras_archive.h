#pragma once

#include "formats/hdf5/reader.h"
#include "formats/model_file.h"
#include "io/zip.h"

// The .keras format: config.json, metadata.json and model.weights.h5, in a zip or in a folder.
namespace lockstep {

class KerasArchive {
 public:
  /// Whether `path` is what `save(zipped=False)` makes.
  static bool is_folder(const std::string& path);

  explicit KerasArchive(const std::string& folder);
  explicit KerasArchive(const SharedFile& zipped);

  const std::vector<std::string>& names() const { return names_; }
  Config parse(const std::string& name) const;
  /// A file below "assets/", if there is one.
  std::optional<std::string> read_asset(const std::string& name) const;
  Hdf5File open_weights() const;

 private:
  std::string read_text(const std::string& name) const;

  std::string folder_;
  std::unique_ptr<ZipReader> zip_;
  std::vector<std::string> names_;
};

ModelFile read_keras_archive(const KerasArchive& archive);
SharedFile encode_keras_archive(const ModelFile& model);

}  // namespace lockstep
