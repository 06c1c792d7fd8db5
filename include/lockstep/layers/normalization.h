#pragma once

#include "lockstep/layer.h"

namespace lockstep {

struct BatchNormalizationOptions {
  int axis = -1;
  double momentum = 0.99;
  double epsilon = 1e-3;
  bool center = true;
  bool scale = true;
  Initializer beta_initializer = "zeros";
  Initializer gamma_initializer = "ones";
  Initializer moving_mean_initializer = "zeros";
  Initializer moving_variance_initializer = "ones";
  Regularizer beta_regularizer{};
  Regularizer gamma_regularizer{};
  Constraint beta_constraint{};
  Constraint gamma_constraint{};
  std::string name{};
  void fields(Fields& field);
};
/// Its statistics are those of the whole batch, however many replicas share it.
struct BatchNormalization : Layer {
  using Options = BatchNormalizationOptions;
  explicit BatchNormalization(const Options& options = {});
};

}  // namespace lockstep
