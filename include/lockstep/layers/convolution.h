#pragma once

#include "lockstep/layers/values.h"

namespace lockstep {

template <class Size>
struct ConvOptions {
  std::int64_t filters = 0;
  Size kernel_size = 0;
  Size strides = 1;
  /// Or "same" or, in 1D, "causal".
  std::string padding = "valid";
  std::string data_format = "channels_last";
  Size dilation_rate = 1;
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
struct Conv1D : Layer {
  using Options = ConvOptions<Size1>;
  explicit Conv1D(const Options& options);
};
struct Conv2D : Layer {
  using Options = ConvOptions<Size2>;
  explicit Conv2D(const Options& options);
};
struct Conv3D : Layer {
  using Options = ConvOptions<Size3>;
  explicit Conv3D(const Options& options);
};

template <class Size>
struct ConvTransposeOptions {
  std::int64_t filters = 0;
  Size kernel_size = 0;
  Size strides = 1;
  std::string padding = "valid";
  std::optional<Size> output_padding{};
  std::string data_format = "channels_last";
  Size dilation_rate = 1;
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
struct Conv1DTranspose : Layer {
  using Options = ConvTransposeOptions<Size1>;
  explicit Conv1DTranspose(const Options& options);
};
struct Conv2DTranspose : Layer {
  using Options = ConvTransposeOptions<Size2>;
  explicit Conv2DTranspose(const Options& options);
};
struct Conv3DTranspose : Layer {
  using Options = ConvTransposeOptions<Size3>;
  explicit Conv3DTranspose(const Options& options);
};

template <class Size>
struct DepthwiseConvOptions {
  Size kernel_size = 0;
  Size strides = 1;
  std::string padding = "valid";
  std::int64_t depth_multiplier = 1;
  std::string data_format = "channels_last";
  Size dilation_rate = 1;
  ActivationFunction activation{};
  bool use_bias = true;
  Initializer depthwise_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer depthwise_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint depthwise_constraint{};
  Constraint bias_constraint{};
  std::string name{};
  void fields(Fields& field);
};
struct DepthwiseConv1D : Layer {
  using Options = DepthwiseConvOptions<Size1>;
  explicit DepthwiseConv1D(const Options& options);
};
struct DepthwiseConv2D : Layer {
  using Options = DepthwiseConvOptions<Size2>;
  explicit DepthwiseConv2D(const Options& options);
};

template <class Size>
struct SeparableConvOptions {
  std::int64_t filters = 0;
  Size kernel_size = 0;
  Size strides = 1;
  std::string padding = "valid";
  std::string data_format = "channels_last";
  Size dilation_rate = 1;
  std::int64_t depth_multiplier = 1;
  ActivationFunction activation{};
  bool use_bias = true;
  Initializer depthwise_initializer = "glorot_uniform";
  Initializer pointwise_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer depthwise_regularizer{};
  Regularizer pointwise_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint depthwise_constraint{};
  Constraint pointwise_constraint{};
  Constraint bias_constraint{};
  std::string name{};
  void fields(Fields& field);
};
struct SeparableConv1D : Layer {
  using Options = SeparableConvOptions<Size1>;
  explicit SeparableConv1D(const Options& options);
};
struct SeparableConv2D : Layer {
  using Options = SeparableConvOptions<Size2>;
  explicit SeparableConv2D(const Options& options);
};

}  // namespace lockstep
