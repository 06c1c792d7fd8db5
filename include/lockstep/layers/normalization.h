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

struct LayerNormalizationOptions {
  Axes axis = {-1};
  double epsilon = 1e-3;
  bool center = true;
  bool scale = true;
  Initializer beta_initializer = "zeros";
  Initializer gamma_initializer = "ones";
  Regularizer beta_regularizer{};
  Regularizer gamma_regularizer{};
  Constraint beta_constraint{};
  Constraint gamma_constraint{};
  /// Divides by the deviation and scales, but does not shift.
  bool rms_scaling = false;
  std::string name{};
  void fields(Fields& field);
};
struct LayerNormalization : Layer {
  using Options = LayerNormalizationOptions;
  explicit LayerNormalization(const Options& options = {});
};

struct GroupNormalizationOptions {
  /// -1 gives each channel a group of its own.
  std::int64_t groups = 32;
  int axis = -1;
  double epsilon = 1e-3;
  bool center = true;
  bool scale = true;
  Initializer beta_initializer = "zeros";
  Initializer gamma_initializer = "ones";
  Regularizer beta_regularizer{};
  Regularizer gamma_regularizer{};
  Constraint beta_constraint{};
  Constraint gamma_constraint{};
  std::string name{};
  void fields(Fields& field);
};
struct GroupNormalization : Layer {
  using Options = GroupNormalizationOptions;
  explicit GroupNormalization(const Options& options = {});
};

struct RMSNormalizationOptions {
  Axes axis = {-1};
  double epsilon = 1e-6;
  std::string name{};
  void fields(Fields& field);
};
struct RMSNormalization : Layer {
  using Options = RMSNormalizationOptions;
  explicit RMSNormalization(const Options& options = {});
};

struct UnitNormalizationOptions {
  Axes axis = {-1};
  std::string name{};
  void fields(Fields& field);
};
struct UnitNormalization : Layer {
  using Options = UnitNormalizationOptions;
  explicit UnitNormalization(const Options& options = {});
};

}  // namespace lockstep
