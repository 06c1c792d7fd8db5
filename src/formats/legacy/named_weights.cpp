#include "formats/legacy/named_weights.h"

#include "core/fail.h"
#include "formats/keras_weights.h"
#include "formats/legacy/old_kernels.h"
#include "nn/layer_state.h"

namespace lockstep {
namespace {

constexpr const char* kModelWeights = "model_weights";
constexpr const char* kLayerNames = "layer_names";
constexpr const char* kWeightNames = "weight_names";

std::string below(const std::string& group, const std::string& name) {
  return group.empty() ? name : group + "/" + name;
}

// A list too long for one attribute is cut into NAME0, NAME1 and so on.
std::vector<std::string> read_name_list(const Hdf5File& file, const std::string& group,
                                        const std::string& name) {
  std::vector<std::string> names = file.read_texts(group, name);
  for (int i = 0; file.has_attribute(group, text("{}{}", name, i)); ++i)
    append(names, file.read_texts(group, text("{}{}", name, i)));
  return names;
}

void write_name_list(Hdf5Writer& file, const std::string& group, const std::string& name,
                     const std::vector<std::string>& names) {
  constexpr int64_t kMostNames = 4000;
  const int64_t chunks = std::max<int64_t>(ceil_div(std::ssize(names), kMostNames), 1);
  for (int64_t i = 0; i < chunks; ++i) {
    const int64_t end = std::min((i + 1) * kMostNames, std::ssize(names));
    file.write_texts(group, chunks == 1 ? name : text("{}{}", name, i),
                     {names.begin() + i * kMostNames, names.begin() + end});
  }
}

/// The trainable weights of a layer and its parts come first. To Keras 3, a frozen layer has none.
/// A weight that is frozen by itself keeps its place, since Keras loads it as trainable.
std::vector<Variable> in_stored_order(const Layer& layer, bool keras3) {
  if (keras3 && !layer.trainable()) return layer.weights();
  std::vector<Variable> first;
  std::vector<Variable> last;
  for (const Layer& part : flatten_layers(layer)) {
    for (const auto& weight : state_of(part.definition()).weights)
      (part.trainable() && weight.trainable ? first : last).push_back(weight.variable);
  }
  append(first, last);
  return first;
}

const Layer& layer_named(const std::vector<Layer>& layers, const std::string& name) {
  const auto found = std::find_if(layers.begin(), layers.end(),
                                  [&](const Layer& layer) { return layer.name() == name; });
  require(found != layers.end(), "it holds weights for \"{}\", but no such layer has any", name);
  return *found;
}

}  // namespace

bool has_named_weights(const Hdf5File& file) {
  return file.has(kModelWeights) || !read_name_list(file, "", kLayerNames).empty();
}

std::vector<LazyArray> find_listed_arrays(const Hdf5File& file, const std::string& group) {
  std::vector<LazyArray> arrays;
  for (const std::string& name : read_name_list(file, group, kWeightNames))
    arrays.push_back(file.find(below(group, name)));
  return arrays;
}

void write_listed_arrays(Hdf5Writer& file, const std::string& group, std::vector<std::string> names,
                         const std::vector<LazyArray>& arrays) {
  for (size_t i = 0; i < names.size(); ++i) {
    while (file.has(below(group, names[i]))) names[i] += text("_{}", i);
    file.write(below(group, names[i]), arrays[i]);
  }
  write_name_list(file, group, kWeightNames, names);
}

std::vector<NamedWeight> read_named_weights(const Hdf5File& file, const Layer& network,
                                            MatchLayers match) {
  const std::string root = file.has(kModelWeights) ? kModelWeights : "";
  std::vector<std::string> groups = read_name_list(file, root, kLayerNames);
  std::erase_if(groups, [&](const std::string& name) {
    return read_name_list(file, below(root, name), kWeightNames).empty();
  });
  std::vector<Layer> layers = network.layers();
  std::erase_if(layers, [](const Layer& layer) { return layer.weights().empty(); });
  require(groups.size() == layers.size(),
          "the model has {} layers with weights, but the file has {}{}", layers.size(),
          groups.size(), network.built() ? "" : "; the shape of the model's input is not known");

  const bool keras3 = file.read_text(root, "keras_version").starts_with("3.");
  const bool theano = file.read_text(root, "backend") == "theano";
  PendingWeights pending;
  std::vector<NamedWeight> stored;
  for (size_t i = 0; i < groups.size(); ++i) {
    const std::string group = below(root, groups[i]);
    const Layer layer =
        match == MatchLayers::ByName ? layer_named(layers, upgrade_name(groups[i])) : layers[i];
    const std::vector<Variable> variables = in_stored_order(layer, keras3);
    std::vector<LazyArray> arrays = find_listed_arrays(file, group);
    if (!keras3) upgrade_kernels(layer, variables, arrays, theano);
    pending.add(layer, variables, arrays);
    const std::vector<std::string> names = read_name_list(file, group, kWeightNames);
    for (size_t k = 0; k < names.size(); ++k) stored.push_back({variables[k], names[k]});
  }
  pending.assign();
  return stored;
}

void write_named_weights(Hdf5Writer& file, const Layer& network) {
  std::vector<std::string> groups;
  for (const Layer& layer : network.layers()) {
    std::vector<std::string> names;
    std::vector<LazyArray> arrays;
    for (const Variable& weight : in_stored_order(layer, true)) {
      names.push_back(below(layer.name(), weight.name()));
      arrays.push_back(LazyArray::value_of(weight));
    }
    write_listed_arrays(file, below(kModelWeights, layer.name()), names, arrays);
    groups.push_back(layer.name());
  }
  write_name_list(file, kModelWeights, kLayerNames, groups);
  file.write_text(kModelWeights, "keras_version", kKerasVersion);
}

}  // namespace lockstep
