#include <set>

#include "nn/layers/built_in.h"
#include "nn/network.h"

// Weights by the names of the layers that lead to them.
namespace lockstep {
namespace {

class WeightPaths {
 public:
  void add(const Layer& layer, const std::string& prefix) {
    if (!seen_.insert(&layer.definition()).second) return;
    const LayerDefinition::State& state = state_of(layer.definition());
    for (const auto& weight : state.weights)
      found.add(unused_path(prefix + weight.variable.name()), weight.variable);
    const bool is_users = as_network(layer) == nullptr &&
                          dynamic_cast<const BuiltIn*>(&layer.definition()) == nullptr;
    for (const auto& [attribute, part] : state.parts) {
      // A name that was made up depends on what the program built before, and no file keeps it.
      const bool by_attribute = is_users && !state_of(part.definition()).named_by_user;
      add(part, unused_path(prefix + (by_attribute ? attribute : part.name())) + "/");
    }
  }

  Group<Variable> found;

 private:
  std::string unused_path(const std::string& wanted) {
    std::string path = wanted;
    for (int count = 1; !paths_.insert(path).second; ++count) path = text("{}_{}", wanted, count);
    return path;
  }

  std::set<const LayerDefinition*> seen_;
  std::set<std::string> paths_;
};

}  // namespace

Group<Variable> Layer::named_weights() const {
  WeightPaths paths;
  paths.add(*this, "");
  return paths.found;
}

}  // namespace lockstep
