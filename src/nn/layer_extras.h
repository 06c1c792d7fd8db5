#pragma once

#include "nn/layer_state.h"

// What a layer's options do not say and its file must: which of its parts and weights are frozen,
// a weight's own regularizer and constraint, and the shapes that a user's layer was built for.
namespace lockstep {

/// An empty object if there is nothing to say.
Config describe_extras(const Layer& layer);
void restore_extras(const Layer& layer, const Config& extras);

// For a weight or a part that a layer makes after its extras were restored.
void restore_weight_extras(const LayerDefinition::State& owner,
                           LayerDefinition::State::Weight& weight);
void restore_part_extras(const LayerDefinition::State& owner,
                         const LayerDefinition::State::Part& part);

inline constexpr const char* kInputShapes = "input_shapes";
/// Builds the layers inside `model` that were built when it was saved, and that no call has
/// reached.
void build_as_saved(const Layer& model);

}  // namespace lockstep
