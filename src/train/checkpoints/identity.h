#pragma once

#include "train/fit_data.h"

namespace lockstep {

/// What a `fit` must share with the run whose checkpoint it resumes.
class RunIdentity {
 public:
  RunIdentity(const Model& model, const FitData& data, const FitOptions& options);

  /// Restoring throws if anything differs, and gives the data its earlier order.
  void keep(Checkpoint& checkpoint) const;

 private:
  FitData data_;
  Config settings_;
  Config model_;
};

}  // namespace lockstep
