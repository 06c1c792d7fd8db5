#pragma once

#include "formats/hdf5/reader.h"
#include "formats/model_file.h"
#include "io/zip.h"

// The .keras format: a zip of config.json, metadata.json and model.weights.h5.
namespace lockstep {

ModelFile read_keras_archive(const ZipReader& archive);
Hdf5File open_archived_weights(const ZipReader& archive);
std::string encode_keras_archive(const ModelFile& model);

}  // namespace lockstep
