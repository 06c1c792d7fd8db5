#pragma once

#include "formats/model_file.h"

// The .keras format: a zip of config.json, metadata.json and model.weights.h5.
namespace lockstep {

ModelFile read_keras_archive(const std::string& path);
std::string encode_keras_archive(const ModelFile& model);

}  // namespace lockstep
