#pragma once

#include "lockstep/model.h"

namespace lockstep {

struct FitData {
  Dataset training;
  std::optional<Dataset> validation;
};

/// The batches that `fit` trains and validates on. Throws if the options do not suit the data.
FitData split_data(const Model& model, Data data, const FitOptions& options);

}  // namespace lockstep
