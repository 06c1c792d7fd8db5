#pragma once

#include "core/fail.h"
#include "nn/layer_state.h"

namespace lockstep {

class NetworkRun;

/// A layer made of other layers and of declared inputs: a sequential or a functional model.
class Network : public LayerDefinition {
 public:
  using LayerDefinition::LayerDefinition;

  bool autocasts() const override { return false; }

  /// These are empty until a sequential model is built.
  const Symbols& inputs() const { return inputs_; }
  const Symbols& outputs() const { return outputs_; }
  std::vector<std::string> input_names() const;
  std::vector<std::string> output_names() const;
  /// The calls from inputs to outputs, each after those that it reads.
  const std::vector<const LayerCall*>& calls() const { return calls_; }
  /// The same, in the order in which they run.
  const std::vector<const LayerCall*>& schedule() const { return schedule_; }

  Tensors call(const Tensors& given, const CallOptions& options) override;
  /// Starts a run. Returns the codes of the host, which follow the inputs or are among the options.
  Tensors feed(NetworkRun& run, const Tensors& given, const CallOptions& options) const;

 protected:
  /// Finds the calls between the symbols, and returns their layers in Keras's order.
  std::vector<Layer> connect(const Symbols& inputs, const Symbols& outputs);
  void adopt(const std::vector<Layer>& layers);

 private:
  Symbols inputs_;
  Symbols outputs_;
  std::vector<const LayerCall*> calls_;
  std::vector<const LayerCall*> schedule_;
};

/// Null for other layers.
Network* as_network(const Layer& layer);

Layer make_functional(const Symbols& inputs, const Symbols& outputs, const std::string& name);
Layer load_functional(const Config& config);

/// The first layer may be that of an Input.
Layer make_sequential(const std::vector<Layer>& layers, const std::string& name);
Layer load_sequential(const Config& config);
void add_to_sequential(const Layer& sequential, const Layer& layer);

/// Descriptions that have the same number under this key are of one layer.
inline constexpr const char* kSharedId = "shared_object_id";

/// An error names the layer by `place` if the description has no name.
Layer load_layer(const Config& description, std::string_view place);
/// Loads each layer of a list, and throws one error that names all that fail.
std::vector<Layer> load_layers(const Config& descriptions);

Layer load_input_layer(const Config& config);
bool is_input_layer(const Layer& layer);
/// A symbol for the input that a layer of that kind declares.
Symbol symbol_of_input(const Layer& input_layer);
/// The members of `given` in the order of `names`: by name if they have names, else as they are.
template <class T>
std::vector<T> match_by_name(const Group<T>& given, const std::vector<std::string>& names,
                             std::string_view role) {
  if (given.names().empty() || (given.size() == 1 && names.size() == 1)) {
    if (given.size() != names.size())
      fail("expected {} {} ({}), got {}", names.size(), role, join(names), given.size());
    return given.items();
  }
  std::vector<T> ordered;
  for (const std::string& name : names) {
    if (!contains(given.names(), name))
      fail("expected {} named {}, got {}", role, join(names), join(given.names()));
    ordered.push_back(given.at(name));
  }
  return ordered;
}

/// The table that `summary` prints.
std::string summarize(const Layer& model);

}  // namespace lockstep
