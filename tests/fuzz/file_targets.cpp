#include "fuzz/targets.h"

#include "formats/hdf5/reader.h"
#include "io/zip.h"
#include "lockstep/lockstep.h"

namespace lockstep::fuzz {
namespace {

void read_arrays(const std::string& bytes) {
  const std::string path = as_file(bytes);
  if (looks_like_zip(bytes)) {
    load_npz(path);
  } else {
    (bytes.starts_with('\x93') ? load_npy(path) : load_idx(path)).astype(DType::Float32);
  }
}

void read_model(const std::string& bytes) { load_model(as_file(bytes)).to_config(); }

std::string mutate_container(const std::string& bytes, Random& random) {
  if (looks_like_hdf5(bytes)) return mutate_hdf5(bytes, random);
  return looks_like_zip(bytes) ? mutate_zip(bytes, random) : mutate_bytes(bytes, random);
}

}  // namespace

const Target kArrays{"arrays", read_arrays, mutate_container};
const Target kModel{"model", read_model, mutate_container};

}  // namespace lockstep::fuzz
