#pragma once

#include "lockstep/optimizers.h"

namespace lockstep {

/// While it lives, it changes what the optimizers do in the step that this thread traces. So an
/// experiment can run any `train_step` at another rate, or for its gradients alone.
class UpdateProbe {
 public:
  /// `subject` updates at `rate`. If that is undefined, no optimizer updates anything.
  UpdateProbe(std::optional<Optimizer> subject, Tensor rate);
  ~UpdateProbe();
  UpdateProbe(const UpdateProbe&) = delete;
  UpdateProbe& operator=(const UpdateProbe&) = delete;

  /// What the subject was given, before any clipping.
  const std::vector<Gradient>& gradients() const { return gradients_; }

  // For an optimizer that is written in Python.
  static UpdateProbe* current();
  const Tensor& rate() const { return rate_; }
  void note(const Gradient& gradient) { gradients_.push_back(gradient); }

 private:
  friend class Optimizer;

  std::optional<Optimizer> subject_;
  Tensor rate_;
  std::vector<Gradient> gradients_;
  UpdateProbe* previous_;
};

}  // namespace lockstep
