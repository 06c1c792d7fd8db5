#include "nn/layers/built_in.h"

namespace lockstep {
namespace {

class Conv2DLayer : public Configured<Conv2DOptions> {
 public:
  using Configured::Configured;

  void build(const std::vector<Shape>& shapes) override {
    expect_axes(shapes[0], {"batch", "height", "width", "channels"});
    const int64_t channels = shapes[0].back();
    require(channels != kUnknown, "the input's channels must be known, got shape {}", shapes[0]);
    require(channels % options_.groups == 0 && options_.filters % options_.groups == 0,
            "{} groups must divide both the {} channels and the {} filters", options_.groups,
            channels, options_.filters);
    kernel_ = add_weight("kernel",
                         {options_.kernel_size[0], options_.kernel_size[1],
                          channels / options_.groups, options_.filters},
                         kernel_options(options_));
    if (options_.use_bias) bias_ = add_weight("bias", {options_.filters}, bias_options(options_));
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    expect_features(inputs.shape(), kernel_.shape()[2] * options_.groups);
    return options_.activation(add_bias(
        conv2d(inputs, kernel_, {options_.strides, options_.padding, options_.dilation_rate}),
        bias_));
  }

 private:
  Variable kernel_;
  Variable bias_;
};

}  // namespace

void Conv2DOptions::fields(Fields& field) {
  field("filters", filters, Rule::positive());
  field("kernel_size", kernel_size, Rule::positive());
  field("strides", strides, Rule::positive());
  field("padding", padding, Rule::one_of({"valid", "same"}));
  field.fixed("data_format", "channels_last");
  field("dilation_rate", dilation_rate, Rule::positive());
  field("groups", groups, Rule::positive());
  kernel_and_bias_fields(field, *this);
}

Conv2D::Conv2D(const Options& options) : Layer(Conv2DLayer("Conv2D", options)) {}

}  // namespace lockstep
