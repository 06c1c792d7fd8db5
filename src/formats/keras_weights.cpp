#include "formats/keras_weights.h"

#include "core/fail.h"
#include "nn/catalog.h"
#include "nn/layer_state.h"

namespace lockstep {
namespace {

struct PlacedLayer {
  Layer layer;
  /// Empty, or ending in a slash.
  std::string folder;
};

/// The folders of a layer's parts, as `file` spells them.
std::vector<std::string> part_folders(const Hdf5File& file, const Layer& layer,
                                      const std::string& folder) {
  std::vector<std::string> folders;
  std::map<std::string, int> counts;
  for (const auto& [attribute, part] : layer.definition().state().parts) {
    // Keras 2.13 names a model's list otherwise, and counts a layer that has weights twice.
    const std::string kind = snake_case(part.class_name());
    const int count = std::exchange(counts[kind], counts[kind] + (part.weights().empty() ? 1 : 2));
    const std::string listed =
        text("_layer_checkpoint_dependencies/{}{}", kind, count == 0 ? "" : text("_{}", count));
    std::string spelling = attribute;
    // In Keras 2, the parts of an attention layer are private attributes.
    for (const std::string& older : {listed, "_" + attribute}) {
      if (file.has(folder + older + "/vars")) spelling = older;
    }
    folders.push_back(folder + spelling + "/");
  }
  return folders;
}

/// A shared layer is stored where it first appears.
void place_layers(const Hdf5File& file, const Layer& layer, const std::string& folder,
                  std::vector<PlacedLayer>& placed) {
  if (std::any_of(placed.begin(), placed.end(),
                  [&](const PlacedLayer& other) { return other.layer == layer; }))
    return;
  placed.push_back({layer, folder});
  const std::vector<Layer> parts = layer.layers();
  const std::vector<std::string> folders = part_folders(file, layer, folder);
  for (size_t i = 0; i < parts.size(); ++i) place_layers(file, parts[i], folders[i], placed);
}

std::vector<PlacedLayer> placed_layers(const Hdf5File& file, const Layer& root) {
  std::vector<PlacedLayer> placed;
  place_layers(file, root, "", placed);
  return placed;
}

}  // namespace

std::vector<Array> read_numbered_arrays(const Hdf5File& file, const std::string& folder) {
  std::vector<Array> arrays;
  while (file.has(text("{}/{}", folder, arrays.size())))
    arrays.push_back(file.read(text("{}/{}", folder, arrays.size())));
  return arrays;
}

void write_numbered_arrays(Hdf5File& file, const std::string& folder,
                           const std::vector<Array>& arrays) {
  file.add_group(folder);
  for (size_t i = 0; i < arrays.size(); ++i) file.write(text("{}/{}", folder, i), arrays[i]);
}

void PendingWeights::add(const Layer& layer, const std::vector<Variable>& variables,
                         const std::vector<Array>& arrays) {
  require(arrays.size() == variables.size(),
          "layer \"{}\" has {} weights, but the file holds {} for it", layer.name(),
          variables.size(), arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    require(arrays[i].shape() == variables[i].shape(),
            "the {} of layer \"{}\" has shape {}, but the file's has shape {}", variables[i].name(),
            layer.name(), variables[i].shape(), arrays[i].shape());
    values_.emplace_back(variables[i], arrays[i]);
  }
}

void PendingWeights::assign() {
  for (auto& [variable, value] : values_) variable.set_value(std::exchange(value, {}));
}

void read_layer_weights(const Hdf5File& file, const Layer& layer) {
  PendingWeights pending;
  for (const auto& [inner, folder] : placed_layers(file, layer)) {
    const LayerDefinition::State& state = inner.definition().state();
    std::vector<Variable> variables;
    for (const auto& weight : state.weights) variables.push_back(weight.variable);
    pending.add(inner, variables, read_numbered_arrays(file, folder + state.weights_folder));
  }
  pending.assign();
}

void write_layer_weights(Hdf5File& file, const Layer& layer) {
  for (const auto& [inner, folder] : placed_layers(file, layer)) {
    const LayerDefinition::State& state = inner.definition().state();
    std::vector<Array> arrays;
    for (const auto& weight : state.weights) arrays.push_back(weight.variable.value());
    file.add_group(folder + "vars");
    write_numbered_arrays(file, folder + state.weights_folder, arrays);
  }
}

}  // namespace lockstep
