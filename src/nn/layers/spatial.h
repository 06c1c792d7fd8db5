#pragma once

#include "nn/layers/built_in.h"

// A 1D layer is its 2D kin on images of one row.
namespace lockstep {

template <class Size>
inline constexpr int kSpatialRank = std::is_same_v<Size, Size1> ? 1 : 2;

inline Size2 planar(const Size1& size) { return {1, size[0]}; }
inline Size2 planar(const Size2& size) { return size; }

template <class Size>
void expect_spatial(const Shape& shape) {
  if (kSpatialRank<Size> == 1) return expect_axes(shape, {"batch", "steps", "channels"});
  expect_axes(shape, {"batch", "height", "width", "channels"});
}

template <class Size>
int64_t known_channels(const Shape& shape) {
  expect_spatial<Size>(shape);
  require(shape.back() != kUnknown, "the input's channels must be known, got shape {}", shape);
  return shape.back();
}

/// Applies a function of images to the input of a 1D or 2D layer.
template <class Size, class Function>
Tensor on_images(const Tensor& x, const Function& function) {
  expect_spatial<Size>(x.shape());
  return kSpatialRank<Size> == 1 ? squeeze(function(expand_dims(x, 1)), 1) : function(x);
}

template <class Size>
Shape kernel_shape(const Size& size, int64_t third, int64_t fourth) {
  return Shape(size.begin(), size.end()) + Shape{third, fourth};
}

inline Tensor planar_kernel(const Tensor& kernel) {
  return kernel.rank() == 3 ? expand_dims(kernel, 0) : kernel;
}

template <class Options>
WindowOptions window_options(const Options& options) {
  return {planar(options.strides), options.padding, planar(options.dilation_rate)};
}

template <class Options>
void window_fields(Fields& field, Options& options,
                   const std::vector<std::string>& paddings = {"valid", "same"}) {
  field("kernel_size", options.kernel_size, Rule::positive());
  field("strides", options.strides, Rule::positive());
  field("padding", options.padding, Rule::one_of(paddings));
  field.fixed("data_format", "channels_last");
  field("dilation_rate", options.dilation_rate, Rule::positive());
}

/// What convolutions share: the checks, the bias and the activation.
template <class Options>
class Convolving : public Configured<Options> {
 public:
  using Configured<Options>::Configured;

  void build(const std::vector<Shape>& shapes) override {
    channels_ = known_channels<Size>(shapes[0]);
    const int64_t filters = add_kernels(channels_);
    if (options_.use_bias) bias_ = this->add_weight("bias", {filters}, bias_options(options_));
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    expect_features(inputs.shape(), channels_);
    const Tensor y =
        on_images<Size>(inputs, [&](const Tensor& images) { return convolve(images); });
    return options_.activation(add_bias(y, bias_));
  }

 protected:
  using Size = decltype(Options::kernel_size);
  using Configured<Options>::options_;

  /// Returns the number of output channels.
  virtual int64_t add_kernels(int64_t channels) = 0;
  virtual Tensor convolve(const Tensor& images) const = 0;

 private:
  int64_t channels_ = 0;
  Variable bias_;
};

}  // namespace lockstep
