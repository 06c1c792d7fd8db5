#include "formats/keras_weights.h"

#include "core/fail.h"
#include "nn/layer_state.h"

namespace lockstep {
namespace {

struct PlacedLayer {
  Layer layer;
  /// Empty, or ending in a slash.
  std::string folder;
};

/// A shared layer is stored where it first appears.
void place_layers(const Layer& layer, const std::string& folder, std::vector<PlacedLayer>& placed) {
  if (std::any_of(placed.begin(), placed.end(),
                  [&](const PlacedLayer& other) { return other.layer == layer; }))
    return;
  placed.push_back({layer, folder});
  for (const auto& part : layer.definition().state().parts)
    place_layers(part.layer, folder + part.attribute + "/", placed);
}

std::vector<PlacedLayer> placed_layers(const Layer& root) {
  std::vector<PlacedLayer> placed;
  place_layers(root, "", placed);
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

void read_layer_weights(const Hdf5File& file, const Layer& layer) {
  std::vector<std::pair<Variable, Array>> found;
  for (const auto& [inner, folder] : placed_layers(layer)) {
    const LayerDefinition::State& state = inner.definition().state();
    const std::vector<Array> arrays = read_numbered_arrays(file, folder + state.weights_folder);
    require(arrays.size() == state.weights.size(),
            "layer \"{}\" has {} weights, but the file holds {} for it", inner.name(),
            state.weights.size(), arrays.size());
    for (size_t i = 0; i < arrays.size(); ++i) {
      const Variable& variable = state.weights[i].variable;
      require(arrays[i].shape() == variable.shape(),
              "the {} of layer \"{}\" has shape {}, but the file's has shape {}", variable.name(),
              inner.name(), variable.shape(), arrays[i].shape());
      found.emplace_back(variable, arrays[i]);
    }
  }
  for (auto& [variable, value] : found) variable.set_value(std::exchange(value, {}));
}

void write_layer_weights(Hdf5File& file, const Layer& layer) {
  for (const auto& [inner, folder] : placed_layers(layer)) {
    const LayerDefinition::State& state = inner.definition().state();
    std::vector<Array> arrays;
    for (const auto& weight : state.weights) arrays.push_back(weight.variable.value());
    file.add_group(folder + "vars");
    write_numbered_arrays(file, folder + state.weights_folder, arrays);
  }
}

}  // namespace lockstep
