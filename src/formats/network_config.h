#pragma once

#include "lockstep/layer.h"

// A network to and from the config in a file, with what Keras 2 could say and Keras 3 has no word
// for.
namespace lockstep {

/// The activation clip(0.2 x + 0.5, 0, 1). Keras 3's hard_sigmoid has another slope.
inline constexpr const char* kKeras2HardSigmoid = "keras2_hard_sigmoid";

/// Its weights are zeros, for the file to fill. It means what it did to `keras_version`, which
/// wrote it.
Layer load_network(const Config& config, const std::string& keras_version);
Config describe_network(const Layer& network);

}  // namespace lockstep
