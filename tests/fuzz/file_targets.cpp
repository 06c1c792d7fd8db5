#include "fuzz/targets.h"

#include <cstring>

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

/// Each layer of the host also encodes some tokens, pieces of the file among them.
void use_vocabularies(const std::string& bytes) {
  constexpr std::int64_t kWidestOutput = 1 << 16;
  const Model model = load_model(as_file(bytes));
  model.to_config();
  for (const Symbol& output : model.outputs()) {
    if (!output.shape().empty() && output.shape().back() > kWidestOutput) return;
  }
  const Array texts = Array::of_texts(
      {"", "a b, A", "[UNK]", "\u00e9\xff", bytes.substr(bytes.size() / 2, 80)}, {-1, 1});
  const Array ids(std::vector<std::int64_t>{0, -1, 7, INT64_MIN, INT64_MAX}, {-1, 1});
  for (size_t input = 0; input < model.inputs().size(); ++input) {
    for (const Layer& layer : model.host_layers(input))
      HostLayer(layer).transform(model.inputs()[input].dtype() == DType::String ? texts : ids);
  }
}

std::string mutate_container(const std::string& bytes, Random& random) {
  if (looks_like_hdf5(bytes)) return mutate_hdf5(bytes, random);
  return looks_like_zip(bytes) ? mutate_zip(bytes, random) : mutate_bytes(bytes, random);
}

void read_safetensors(const std::string& bytes) {
  for (const Array& array : load_safetensors(as_file(bytes))) array.astype(DType::Float32);
}

/// Changes the header, and mends the length before it.
std::string mutate_safetensors(const std::string& bytes, Random& random) {
  uint64_t size = 0;
  if (bytes.size() < sizeof(size)) return mutate_bytes(bytes, random);
  std::memcpy(&size, bytes.data(), sizeof(size));
  if (size > bytes.size() - sizeof(size) || random() % 4 == 0)
    return mutate_in_place(bytes, random);
  const std::string values = bytes.substr(sizeof(size) + size);
  const std::string header = mutate_json(bytes.substr(sizeof(size), size), random);
  size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + header + values;
}

}  // namespace

const Target kArrays{"arrays", read_arrays, mutate_container};
const Target kModel{"model", read_model, mutate_container};
const Target kVocabularies{"vocabularies", use_vocabularies, mutate_container};
const Target kSafetensors{"safetensors", read_safetensors, mutate_safetensors};

}  // namespace lockstep::fuzz
