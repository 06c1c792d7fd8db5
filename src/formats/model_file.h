#pragma once

#include <functional>
#include <string>
#include <vector>

#include "io/lazy_array.h"
#include "lockstep/layer.h"

namespace lockstep {

/// The version whose files ours follow.
inline constexpr const char* kKerasVersion = "3.16.0";

/// Where a file has the model's notes: a key of metadata.json, or an attribute in HDF5.
inline constexpr const char* kNotesKey = "lockstep_notes";

/// What a model file holds.
struct ModelFile {
  Layer network;
  /// Keras 3's arguments to `compile`; null if it has none.
  Config compile_config{};
  /// As it was read, in the order of Optimizer::variables.
  std::vector<LazyArray> optimizer_state{};
  /// Set if Keras 2 wrote the file: puts `optimizer_state` into that order, or throws.
  std::function<std::vector<Array>(const std::vector<Array>&)> upgrade_optimizer_state{};
  /// For writing, which reads them one at a time.
  std::vector<Variable> optimizer_variables{};
  Config notes{};
};

/// Knows the format by its content.
ModelFile read_model_file(const std::string& path);
/// Chooses the format by the path's ending.
void write_model_file(const std::string& path, const ModelFile& model);
void read_weights_file(const std::string& path, const Layer& network);
/// From safetensors that hold its `named_weights`, and no others.
void read_weights_by_path(const std::string& path, const Layer& network);
void write_weights_file(const std::string& path, const Layer& network);
/// Throws unless the path's ending names a format that can be written.
void check_model_path(const std::string& path);

}  // namespace lockstep
