#include "lockstep/safetensors.h"

#include <map>

#include "core/fail.h"
#include "formats/model_file.h"
#include "formats/safetensors_file.h"
#include "runtime/state.h"

namespace lockstep {
namespace {

using ArraysByName = std::map<std::string, LazyArray>;

ArraysByName arrays_by_name(const Group<LazyArray>& arrays) {
  ArraysByName found;
  for (size_t i = 0; i < arrays.size(); ++i) found.emplace(arrays.names()[i], arrays[i]);
  return found;
}

Group<LazyArray> open_safetensors_shards(const std::string& path) {
  const Config index = Config::parse(read_prefix(path, SIZE_MAX));
  const Config& places = index["weight_map"];
  require(places.is_object(), "it has no weight_map, so it is not the index of sharded weights");
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  std::map<std::string, ArraysByName> shards;
  Group<LazyArray> arrays;
  for (size_t i = 0; i < places.keys().size(); ++i) {
    const std::string& name = places.keys()[i];
    const std::string& file = places.at(i).text();
    require(!contains(file, '/') && !contains(file, '\0') && file.ends_with(".safetensors"),
            "it names the shard {}, but a shard is a .safetensors file beside it", places.at(i));
    if (!shards.contains(file)) {
      shards[file] = with_context("its shard " + file, [&] {
        return arrays_by_name(decode_safetensors(open_random(folder + file)));
      });
    }
    require(shards[file].contains(name), "its shard {} lacks the array {}", file, Config(name));
    arrays.add(name, shards[file].at(name));
  }
  return arrays;
}

Group<LazyArray> open_safetensors(const std::string& path) {
  return path.ends_with(".json") ? open_safetensors_shards(path)
                                 : decode_safetensors(open_random(path));
}

std::string first_few_names(std::vector<std::string> names) {
  constexpr size_t kMostShown = 5;
  if (names.size() > kMostShown) {
    names[kMostShown] = text("and {} more", names.size() - kMostShown);
    names.resize(kMostShown + 1);
  }
  return names.empty() ? "none" : join(names);
}

void fill_by_name(const Group<Variable>& variables, const Group<LazyArray>& stored) {
  const std::vector<std::string>& names = variables.names();
  require(!variables.empty() && names.size() == variables.size(),
          "expected variables with names, such as a layer's named_weights()");
  const ArraysByName arrays = arrays_by_name(stored);
  std::vector<std::string> missing = names;
  std::erase_if(missing, [&](const std::string& name) { return arrays.contains(name); });
  require(missing.empty(), "it lacks {}. It has {}", first_few_names(missing),
          first_few_names(stored.names()));
  for (size_t i = 0; i < names.size(); ++i) {
    const LazyArray& array = arrays.at(names[i]);
    require(array.shape == variables[i].shape(),
            "the weight \"{}\" has shape {}, but the file's has shape {}", names[i],
            variables[i].shape(), array.shape);
    // Integers in the place of floats are quantized, and mean nothing without their scales.
    require(array.dtype == variables[i].dtype() ||
                (is_float(array.dtype) && is_float(variables[i].dtype())),
            "the weight \"{}\" is {}, but the file's is {}", names[i], variables[i].dtype(),
            array.dtype);
  }
  for (size_t i = 0; i < names.size(); ++i) load_variable(variables[i], arrays.at(names[i]).load);
}

void write_safetensors(const std::string& path, const Group<LazyArray>& arrays) {
  write_file(path,
             *with_context("cannot write " + path, [&] { return encode_safetensors(arrays); }));
}

}  // namespace

std::vector<std::string> list_safetensors(const std::string& path) {
  return with_context("cannot read " + path, [&] { return open_safetensors(path); }).names();
}

Arrays load_safetensors(const std::string& path) {
  return with_context("cannot read " + path, [&] {
    return open_safetensors(path).map([](const LazyArray& array) { return array.load(); });
  });
}

void load_safetensors(const std::string& path, const Group<Variable>& variables) {
  with_context("cannot load " + path, [&] { fill_by_name(variables, open_safetensors(path)); });
}

void read_weights_by_path(const std::string& path, const Layer& network) {
  const Group<Variable> weights = network.named_weights();
  require(!weights.empty(), "the model has no weights; give it an Input, or build it first");
  const Group<LazyArray> stored = open_safetensors(path);
  std::vector<std::string> unused = stored.names();
  std::erase_if(unused, [&](const std::string& name) { return contains(weights.names(), name); });
  require(unused.empty(),
          "the model has no weight for {}. It has {}. load_safetensors takes a choice of arrays, "
          "under any names",
          first_few_names(unused), first_few_names(weights.names()));
  fill_by_name(weights, stored);
}

void save_safetensors(const std::string& path, const Arrays& arrays) {
  for (const Array& array : arrays)
    require(array.defined(), "cannot write {}: an array is undefined", path);
  write_safetensors(path, arrays.map([](const Array& array) { return LazyArray(array); }));
}

void save_safetensors(const std::string& path, const Group<Variable>& variables) {
  write_safetensors(path, variables.map(LazyArray::value_of<Variable>));
}

}  // namespace lockstep
