#pragma once

#include <span>

#include "nn/layer_state.h"

namespace lockstep {

/// `remat` of a function that calls layers. The losses that those add come out of it too.
std::vector<Tensor> remat_layers(const TensorFunction& function, const std::vector<Tensor>& inputs);
/// False in the body of a loop, a cond or a plain `remat`, which only tensors that it returns
/// leave.
bool may_add_loss();

/// Cuts a network's calls into stretches to compute again, where the fewest values pass. With about
/// the square root of their number in each, the inputs of all and the values of one weigh alike.
/// The last calls are in none: their gradient comes at once, and a loss may need their logits.
std::vector<std::span<const LayerCall* const>> stretches_to_remat(
    std::span<const LayerCall* const> schedule, const Symbols& outputs);

}  // namespace lockstep
