#pragma once

#include "lockstep/layer.h"

// Keras 3.16.0 loses a padding mask behind a recurrent layer, a TimeDistributed or an attention,
// where earlier versions keep it. Each file keeps its meaning, here and back in Keras.
namespace lockstep {

/// Whether a description has a layer that starts a mask.
bool makes_masks(const Config& config);

/// Marks the layers of a file of that version at which masks end.
Config with_lost_masks(const Config& network);

/// `network.to_config()`, with plain ops that make again each mask that Keras would lose, and calls
/// that name it. A sequential model that needs any is described as a functional one. It warns of a
/// mask that cannot be named.
Config describe_with_named_masks(const Layer& network);
/// Undoes that.
Config without_named_masks(const Config& network);

}  // namespace lockstep
