#pragma once

#include <functional>
#include <string>

#include "lockstep/tensor.h"

namespace lockstep {

struct GradientCheckOptions {
  /// The largest difference from the measured slope, relative to that.
  double tolerance = 1e-5;
  /// How many random directions are tried for each input and weight.
  int directions = 3;
};

/// Compares the gradients of a function or layer with finite differences, for each float input and
/// each trainable variable that it uses. All floats are float64 for this, random draws are the same
/// in each try, and no variable changes. Throws an Error that names those that differ.
void check_gradients(const std::function<Tensors(const Tensors&)>& function, const Arrays& inputs,
                     const GradientCheckOptions& options = {});

}  // namespace lockstep
