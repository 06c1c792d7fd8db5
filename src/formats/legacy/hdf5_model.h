#pragma once

#include "formats/hdf5/reader.h"
#include "formats/model_file.h"

// A whole model in one HDF5 file, with its configs as attributes.
namespace lockstep {

ModelFile read_hdf5_model(const Hdf5File& file);
/// As Keras 3 writes it.
SharedFile encode_hdf5_model(const ModelFile& model);

}  // namespace lockstep
