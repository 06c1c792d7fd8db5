#pragma once

#include "nn/network.h"

namespace lockstep {

/// What reaches a layer in one of its calls.
struct Tap {
  Layer layer;
  Tensor input;
};

/// The inputs of the layers among `stops`, at any depth, as in inference. None of those is called,
/// so one that lies behind another has no tap. Nor is any layer that no tap needs.
std::vector<Tap> tap_inputs(const Network& network, const Tensors& given,
                            const std::vector<Layer>& stops);

}  // namespace lockstep
