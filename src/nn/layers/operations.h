#pragma once

#include "nn/layers/built_in.h"

namespace lockstep {

/// The plain ops that Keras leaves in a saved graph, such as the comparison that makes a mask.
Catalog<Layer> operation_layers();

}  // namespace lockstep
