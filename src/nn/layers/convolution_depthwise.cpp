#include "nn/layers/spatial.h"

namespace lockstep {
namespace {

/// Convolves each channel alone. With pointwise options it then mixes them: a separable
/// convolution.
template <class Options>
class DepthwiseLayer : public Convolving<Options> {
 public:
  using Convolving<Options>::Convolving;

 private:
  static constexpr bool kSeparable = requires(Options options) { options.filters; };

  int64_t add_kernels(int64_t channels) override {
    const Options& o = this->options_;
    depthwise_ = this->add_weight(
        kSeparable ? "depthwise_kernel" : "kernel",
        kernel_shape(o.kernel_size, channels, o.depth_multiplier),
        {o.depthwise_initializer, o.depthwise_regularizer, o.depthwise_constraint});
    if constexpr (kSeparable) {
      pointwise_ = this->add_weight(
          "pointwise_kernel",
          kernel_shape(decltype(o.kernel_size)(1), channels * o.depth_multiplier, o.filters),
          {o.pointwise_initializer, o.pointwise_regularizer, o.pointwise_constraint});
      return o.filters;
    }
    return channels * o.depth_multiplier;
  }

  Tensor convolve(const Tensor& x) const override {
    const Tensor y = conv(x, reshape(depthwise_, kernel_shape(this->options_.kernel_size, 1, -1)),
                          sliding_options(this->options_));
    return kSeparable ? conv(y, pointwise_) : y;
  }

  Variable depthwise_;
  Variable pointwise_;
};

template <class Options>
void depthwise_fields(Fields& field, Options& options) {
  window_fields(field, options);
  field("depth_multiplier", options.depth_multiplier, Rule::positive());
  weight_fields(field, "depthwise", options.depthwise_initializer, options.depthwise_regularizer,
                options.depthwise_constraint);
  bias_fields(field, options);
  // Older files hold these keys, which Keras no longer takes.
  field.ignore({"kernel_initializer", "kernel_regularizer", "kernel_constraint"});
  if (field.reading()) field.fixed("groups", 1);
}

}  // namespace

template <class Size>
void DepthwiseConvOptions<Size>::fields(Fields& field) {
  depthwise_fields(field, *this);
}
template struct DepthwiseConvOptions<Size1>;
template struct DepthwiseConvOptions<Size2>;

template <class Size>
void SeparableConvOptions<Size>::fields(Fields& field) {
  field("filters", filters, Rule::positive());
  depthwise_fields(field, *this);
  weight_fields(field, "pointwise", pointwise_initializer, pointwise_regularizer,
                pointwise_constraint);
}
template struct SeparableConvOptions<Size1>;
template struct SeparableConvOptions<Size2>;

DepthwiseConv1D::DepthwiseConv1D(const Options& options)
    : Layer(DepthwiseLayer<Options>("DepthwiseConv1D", options)) {}
DepthwiseConv2D::DepthwiseConv2D(const Options& options)
    : Layer(DepthwiseLayer<Options>("DepthwiseConv2D", options)) {}
SeparableConv1D::SeparableConv1D(const Options& options)
    : Layer(DepthwiseLayer<Options>("SeparableConv1D", options)) {}
SeparableConv2D::SeparableConv2D(const Options& options)
    : Layer(DepthwiseLayer<Options>("SeparableConv2D", options)) {}

}  // namespace lockstep
