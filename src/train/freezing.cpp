#include <fnmatch.h>

#include "core/fail.h"
#include "lockstep/model.h"
#include "nn/network.h"

// Freezing and thawing layers by their names.
namespace lockstep {
namespace {

bool fits_pattern(const std::string& name, const std::string& pattern) {
  return name == pattern || fnmatch(pattern.c_str(), name.c_str(), FNM_PATHNAME) == 0;
}

/// Returns whether any layer inside `owner` fits. `path` is empty, or ends in a slash.
bool set_trainable_within(const Layer& owner, const std::string& path, const std::string& pattern,
                          bool trainable) {
  bool has_found = false;
  for (const Layer& layer : owner.layers()) {
    if (fits_pattern(layer.name(), pattern) || fits_pattern(path + layer.name(), pattern)) {
      layer.set_trainable(trainable);
      has_found = true;
    } else if (set_trainable_within(layer, path + layer.name() + "/", pattern, trainable)) {
      has_found = true;
    }
  }
  // Keras trains nothing inside a frozen model.
  if (has_found && trainable) state_of(owner.definition()).trainable = true;
  return has_found;
}

void set_trainable_by_name(const Model& model, const std::string& pattern, bool trainable) {
  if (set_trainable_within(model, "", pattern, trainable)) return;
  constexpr size_t kMostListed = 40;
  std::vector<std::string> names;
  for (const Layer& layer : flatten_layers(model)) {
    if (layer != model && !layer.weights().empty()) names.push_back(layer.name());
  }
  if (names.size() > kMostListed) {
    names.resize(kMostListed);
    names.emplace_back("...");
  }
  fail("no layer is named \"{}\"; those with weights are: {}", pattern, join(names));
}

}  // namespace

void Model::freeze(const std::string& pattern) const {
  set_trainable_by_name(*this, pattern, false);
}

void Model::unfreeze(const std::string& pattern) const {
  set_trainable_by_name(*this, pattern, true);
}

}  // namespace lockstep
