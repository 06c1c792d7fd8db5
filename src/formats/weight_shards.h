#pragma once

#include "formats/hdf5/reader.h"

namespace lockstep {

/// Opens what Keras's `save_weights(max_shard_size=...)` writes. `path` is the `.weights.json`,
/// which names HDF5 files beside it.
Hdf5File open_weight_shards(const std::string& path);

}  // namespace lockstep
