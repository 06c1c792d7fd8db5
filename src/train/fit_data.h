#pragma once

#include "lockstep/model.h"

namespace lockstep {

struct FitData {
  Dataset training;
  std::optional<Dataset> validation;
  /// What the options give, or what balances the classes.
  std::map<int, double> class_weight{};
};

/// The batches that `fit` trains and validates on. Throws if the options do not suit the data.
/// Adapts the layers that never were.
FitData split_data(const Model& model, Data data, const FitOptions& options);

}  // namespace lockstep
