#pragma once

#include "nn/layers/built_in.h"

// Layers with 1 to 3 axes between the batch and the channels.
namespace lockstep {

template <class Size>
inline constexpr int kSpatialRank = sizeof(Size) / sizeof(int64_t);

template <size_t kRank>
Shape as_shape(const std::array<int64_t, kRank>& size) {
  return {size.begin(), size.end()};
}

template <class Size>
std::vector<std::string> spatial_axes() {
  if (kSpatialRank<Size> == 1) return {"batch", "steps", "channels"};
  if (kSpatialRank<Size> == 2) return {"batch", "height", "width", "channels"};
  return {"batch", "depth", "height", "width", "channels"};
}

/// `shape` has its channels last.
template <class Size>
void expect_spatial(const Shape& shape) {
  expect_axes(shape, spatial_axes<Size>());
}

template <class Size>
Shape kernel_shape(const Size& size, int64_t third, int64_t fourth) {
  return as_shape(size) + Shape{third, fourth};
}

template <class Options>
SlidingOptions sliding_options(const Options& options) {
  return {as_shape(options.strides), options.padding, as_shape(options.dilation_rate)};
}

template <class Options>
void window_fields(Fields& field, Options& options,
                   const std::vector<std::string>& paddings = {"valid", "same"}) {
  field("kernel_size", options.kernel_size, Rule::positive());
  field("strides", options.strides, Rule::positive());
  field("padding", options.padding, Rule::one_of(paddings));
  data_format_field(field, options.data_format);
  field("dilation_rate", options.dilation_rate, Rule::positive());
}

/// What convolutions share: the checks, the layout, the bias and the activation.
template <class Options>
class Convolving : public Configured<Options> {
 public:
  using Configured<Options>::Configured;

  void build(const std::vector<Shape>& shapes) override {
    channels_ = channels_of(shapes[0]);
    require(channels_ != kUnknown, "the input's channels must be known, got shape {}", shapes[0]);
    const int64_t filters = add_kernels(channels_);
    if (options_.use_bias) bias_ = this->add_weight("bias", {filters}, bias_options(options_));
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    if (!has_channels_first(options_)) expect_features(inputs.shape(), channels_);
    require(channels_of(inputs.shape()) == channels_,
            "expected input of shape (batch, {}, ...), with its channels first, got {}", channels_,
            inputs.shape());
    return options_.activation(with_channels_last(
        inputs, options_, [&](const Tensor& x) { return add_bias(convolve(x), bias_); }));
  }

 protected:
  using Size = decltype(Options::kernel_size);
  using Configured<Options>::options_;

  /// Returns the number of output channels.
  virtual int64_t add_kernels(int64_t channels) = 0;
  virtual Tensor convolve(const Tensor& x) const = 0;

 private:
  int64_t channels_of(const Shape& shape) const {
    std::vector<std::string> axes = spatial_axes<Size>();
    if (has_channels_first(options_)) std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
    expect_axes(shape, axes);
    return shape.dim(has_channels_first(options_) ? 1 : -1);
  }

  int64_t channels_ = 0;
  Variable bias_;
};

}  // namespace lockstep
