#pragma once

#include "formats/model_file.h"

// From what Keras 2 wrote to what Keras 3 would have written. What has no translation is left as it
// is, so that the loader lists it with all else that cannot be run.
namespace lockstep {

inline bool is_keras2(const std::string& version) { return version.starts_with("2."); }

/// A layer's name without slashes, which Keras 3 refuses.
std::string upgrade_name(std::string name);
Config upgrade_network(const Config& description);
/// The "inbound_nodes", "input_layers" and "output_layers" of a functional model's options.
void upgrade_calls(Config& options);
/// Marks the calls of an upgraded network that treat masks otherwise in Keras 3.
Config keep_keras2_masks(const Config& network);
/// A layer that stands for a TensorFlow op, once its calls are upgraded.
Config upgrade_tensorflow_op(const Config& description);
/// Where Keras 3 keeps the class of a plain op.
std::string module_of_op(const std::string& class_name);

/// A weight, and the name that its file gave it, if any.
struct NamedWeight {
  Variable variable;
  std::string name;
};

/// Upgrades `compile_config`, and sets `upgrade_optimizer_state`. `stored` lists the weights in the
/// file's order.
void upgrade_training(ModelFile& model, const std::vector<NamedWeight>& stored);

Config upgrade_optimizer(const Config& description);
/// `description` is the optimizer as Keras 2 wrote it.
std::vector<Array> upgrade_optimizer_state(const Config& description, const Layer& network,
                                           const std::vector<NamedWeight>& stored,
                                           const std::vector<Array>& state);

}  // namespace lockstep
