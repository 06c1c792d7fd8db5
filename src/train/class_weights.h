#pragma once

#include "lockstep/model.h"

namespace lockstep {

/// Gives each label of the batches the weight of its class, as a sample weight.
Dataset with_class_weights(const Dataset& batches, const Model& model,
                           const std::map<int, double>& class_weight);

}  // namespace lockstep
