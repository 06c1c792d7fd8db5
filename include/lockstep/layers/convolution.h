#pragma once

#include "lockstep/layer.h"

namespace lockstep {

struct Conv2DOptions {
  std::int64_t filters = 0;
  Size2 kernel_size = 0;
  Size2 strides = 1;
  std::string padding = "valid";
  Size2 dilation_rate = 1;
  std::int64_t groups = 1;
  ActivationFunction activation{};
  bool use_bias = true;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint kernel_constraint{};
  Constraint bias_constraint{};
  std::string name{};
  void fields(Fields& field);
};
struct Conv2D : Layer {
  using Options = Conv2DOptions;
  explicit Conv2D(const Options& options);
};

struct Pooling2DOptions {
  Size2 pool_size = 2;
  /// By default, the pool's size.
  std::optional<Size2> strides{};
  std::string padding = "valid";
  std::string name{};
  void fields(Fields& field);
};
struct MaxPooling2D : Layer {
  using Options = Pooling2DOptions;
  explicit MaxPooling2D(const Options& options = {});
};

}  // namespace lockstep
