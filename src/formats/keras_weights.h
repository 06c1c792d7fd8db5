#pragma once

#include "formats/hdf5/reader.h"
#include "formats/hdf5/writer.h"
#include "lockstep/layer.h"

// Keras 3's weights file. A layer's arrays are numbered from 0, in a folder that follows from the
// layer's class and place, not from its name.
namespace lockstep {

inline constexpr const char* kOptimizerFolder = "optimizer/vars";

std::vector<LazyArray> find_numbered_arrays(const Hdf5File& file, const std::string& folder);
void write_numbered_arrays(Hdf5Writer& file, const std::string& folder,
                           const std::vector<LazyArray>& arrays);
std::vector<LazyArray> values_of(const std::vector<Variable>& variables);
std::vector<Array> load_all(const std::vector<LazyArray>& arrays);

/// Reads no value until all of them are known to fit.
class PendingWeights {
 public:
  /// Throws unless the arrays match the variables in number and shape.
  void add(const Layer& layer, const std::vector<Variable>& variables,
           const std::vector<LazyArray>& arrays);
  void assign();

 private:
  std::vector<std::pair<Variable, LazyArray>> values_;
};

struct PlacedLayer {
  Layer layer;
  /// Empty, or ending in a slash.
  std::string folder;
};

/// Where a file has each layer's weights, and below "assets/" its other files.
std::vector<PlacedLayer> place_layers(const Hdf5File& file, const Layer& layer,
                                      const Config& config);

/// Changes no weight unless all of them fit, and returns them in the file's order. `config` is the
/// one that was saved with them, if any.
std::vector<Variable> read_layer_weights(const Hdf5File& file, const Layer& layer,
                                         const Config& config = {});
void write_layer_weights(Hdf5Writer& file, const Layer& layer);

}  // namespace lockstep
