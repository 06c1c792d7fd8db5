#include "formats/keras_weights.h"

#include "core/fail.h"
#include "formats/config_edits.h"
#include "formats/vocabularies.h"
#include "nn/catalog.h"
#include "nn/layers/lora.h"
#include "nn/network.h"
#include "runtime/state.h"

namespace lockstep {
namespace {

class Placement {
 public:
  /// `file` is null when writing.
  Placement(const Hdf5File* file, const Layer& root, const Config& config) : file_(file) {
    edit_objects(config, [&](const Config& object) {
      if (!object["layers"].is_list()) return;
      std::map<std::string, size_t> positions;
      for (const Config& layer : object["layers"].items()) {
        const Config& name = layer["config"]["name"];
        if (name.is_text()) positions.emplace(name.text(), positions.size());
      }
      listings_.emplace_back(object["name"], positions);
    });
    place(root, "");
  }

  std::vector<PlacedLayer> placed;

 private:
  /// A shared layer is stored where it first appears.
  void place(const Layer& layer, const std::string& folder) {
    if (!seen_.insert(&layer.definition()).second) return;
    placed.push_back({layer, folder});
    if (as_network(layer) != nullptr) return place_list(in_listed_order(layer), folder);
    // In Keras 2, the parts of an attention layer are private attributes.
    for (const auto& [attribute, part] : state_of(layer.definition()).parts)
      place(part, older_if_present(folder + "_" + attribute, folder + attribute));
  }

  void place_list(const std::vector<Layer>& layers, const std::string& folder) {
    // Keras 2.13 names the list otherwise, and counts a layer that has weights twice.
    std::map<std::string, std::pair<int, int>> counts;
    for (const Layer& layer : layers) {
      const std::string kind = snake_case(layer.class_name());
      const auto numbered = [&](const char* list, int count) {
        return text("{}{}/{}{}", folder, list, kind, count == 0 ? "" : text("_{}", count));
      };
      auto& [count, older_count] = counts[kind];
      place(layer, older_if_present(numbered("_layer_checkpoint_dependencies", older_count),
                                    numbered("layers", count++)));
      older_count += layer.weights().empty() ? 1 : 2;
    }
  }

  std::string older_if_present(const std::string& older, const std::string& folder) const {
    return (file_ != nullptr && file_->has(older + "/vars") ? older : folder) + "/";
  }

  /// Layers at one depth are in the order in which they were passed to a later layer, and a config
  /// does not always say what that was.
  std::vector<Layer> in_listed_order(const Layer& network) const {
    std::vector<Layer> layers = network.layers();
    for (const auto& listing : listings_) {
      if (listing.first != Config(network.name())) continue;
      const std::map<std::string, size_t>& positions = listing.second;
      if (std::any_of(layers.begin(), layers.end(),
                      [&](const Layer& layer) { return !positions.contains(layer.name()); }))
        continue;
      std::sort(layers.begin(), layers.end(), [&](const Layer& a, const Layer& b) {
        return positions.at(a.name()) < positions.at(b.name());
      });
      break;
    }
    return layers;
  }

  const Hdf5File* file_;
  std::set<const LayerDefinition*> seen_;
  /// The name of each model in the config, and the positions of its layers.
  std::vector<std::pair<Config, std::map<std::string, size_t>>> listings_;
};

}  // namespace

std::vector<LazyArray> values_of(const std::vector<Variable>& variables) {
  std::vector<LazyArray> values;
  for (const Variable& variable : variables) values.push_back(LazyArray::value_of(variable));
  return values;
}

std::vector<Array> load_all(const std::vector<LazyArray>& arrays) {
  std::vector<Array> loaded;
  for (const LazyArray& array : arrays) loaded.push_back(array.load());
  return loaded;
}

std::vector<LazyArray> find_numbered_arrays(const Hdf5File& file, const std::string& folder) {
  std::vector<LazyArray> arrays;
  while (file.has(text("{}/{}", folder, arrays.size())))
    arrays.push_back(file.find(text("{}/{}", folder, arrays.size())));
  return arrays;
}

void write_numbered_arrays(Hdf5Writer& file, const std::string& folder,
                           const std::vector<LazyArray>& arrays) {
  file.add_group(folder);
  for (size_t i = 0; i < arrays.size(); ++i) file.write(text("{}/{}", folder, i), arrays[i]);
}

void PendingWeights::add(const Layer& layer, const std::vector<Variable>& variables,
                         const std::vector<LazyArray>& arrays) {
  require(arrays.size() == variables.size(),
          "layer \"{}\" has {} weights, but the file holds {} for it", layer.name(),
          variables.size(), arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    require(arrays[i].shape == variables[i].shape(),
            "the {} of layer \"{}\" has shape {}, but the file's has shape {}", variables[i].name(),
            layer.name(), variables[i].shape(), arrays[i].shape);
    values_.emplace_back(variables[i], arrays[i]);
  }
}

void PendingWeights::assign() {
  for (const auto& [variable, value] : values_) load_variable(variable, value.load);
}

std::vector<PlacedLayer> place_layers(const Hdf5File& file, const Layer& layer,
                                      const Config& config) {
  return Placement(&file, layer, config).placed;
}

std::vector<Variable> read_layer_weights(const Hdf5File& file, const Layer& layer,
                                         const Config& config) {
  PendingWeights pending;
  std::vector<Variable> stored;
  for (const auto& [inner, folder] : place_layers(file, layer, config)) {
    const LayerDefinition::State& state = state_of(inner.definition());
    const std::vector<Variable> variables = stored_weights(inner);
    pending.add(inner, variables, find_numbered_arrays(file, folder + state.weights_folder));
    append(stored, variables);
  }
  pending.assign();
  for (const Layer& inner : flatten_layers(layer)) {
    const Lora* const lora = Lora::of(inner);
    if (lora != nullptr && lora->is_enabled()) lora->restart_adapters();
  }
  return stored;
}

void write_layer_weights(Hdf5Writer& file, const Layer& layer) {
  for (const auto& [inner, folder] : Placement(nullptr, layer, {}).placed) {
    const LayerDefinition::State& state = state_of(inner.definition());
    file.add_group(folder + "vars");
    write_numbered_arrays(file, folder + state.weights_folder, stored_values(inner));
    write_idf_weights(file, inner, folder);
  }
}

}  // namespace lockstep
