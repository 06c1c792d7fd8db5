#pragma once

#include "train/survey.h"

namespace lockstep {

/// See `balanced_class_weight`.
std::map<int, double> balance_classes(const Survey& survey);

/// Gives each label of the batches the weight of its class, as a sample weight.
Dataset with_class_weights(const Dataset& batches, const Model& model,
                           const std::map<int, double>& class_weight);

}  // namespace lockstep
