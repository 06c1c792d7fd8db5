#include "nn/activations.h"
#include "nn/layers/built_in.h"

namespace lockstep {
namespace {

Tensor activate(const Tensor& x, const ActivationOptions& options) { return options.activation(x); }

Tensor rectify(const Tensor& x, const ReLUOptions& options) {
  if (options.negative_slope != 0 && !options.max_value && options.threshold == 0)
    return leaky_relu(x, options.negative_slope);
  Tensor y = options.threshold == 0 ? relu(x) : where(x > options.threshold, x, 0);
  if (options.max_value) y = where(y >= *options.max_value, *options.max_value, y);
  return options.negative_slope == 0 ? y : y - options.negative_slope * relu(options.threshold - x);
}

Tensor rectify_leakily(const Tensor& x, const LeakyReLUOptions& options) {
  return leaky_relu(x, options.negative_slope);
}

Tensor rectify_smoothly(const Tensor& x, const ELUOptions& options) {
  return exponential_linear(x, options.alpha);
}

Tensor softmax_of_valid(const Tensor& x, const SoftmaxOptions& options) {
  if (!x.mask().defined()) return softmax_over(x, options.axis);
  const Tensor valid =
      broadcast_to(x.mask().dtype() == DType::Bool ? x.mask() : x.mask() > 0.5, x.shape());
  return where(valid, softmax_over(masked_scores(x, valid), options.axis), 0);
}

class PreluLayer : public Configured<PReLUOptions> {
 public:
  using Configured::Configured;

  void build(const std::vector<Shape>& shapes) override {
    Shape shape = shapes[0];
    for (const int axis : options_.shared_axes.value_or(Axes())) shape = shape.with(axis, 1);
    alpha_ = add_weight(
        "alpha", shape.axes(1, shape.rank()),
        {options_.alpha_initializer, options_.alpha_regularizer, options_.alpha_constraint});
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    const Tensor& x = inputs;
    return relu(x) - broadcast_to(alpha_, x.shape()) * relu(-x);
  }

  bool passes_mask() const override { return true; }

 private:
  Variable alpha_;
};

}  // namespace

void ActivationOptions::fields(Fields& field) { field("activation", activation); }

void ReLUOptions::fields(Fields& field) {
  field("max_value", max_value, Rule::not_negative());
  field("negative_slope", negative_slope, Rule::not_negative());
  field("threshold", threshold, Rule::not_negative());
}

void LeakyReLUOptions::fields(Fields& field) {
  field("negative_slope", negative_slope, Rule::not_negative());
}

void PReLUOptions::fields(Fields& field) {
  weight_fields(field, "alpha", alpha_initializer, alpha_regularizer, alpha_constraint);
  field("shared_axes", shared_axes, Rule::positive());
}

void ELUOptions::fields(Fields& field) { field("alpha", alpha); }
void SoftmaxOptions::fields(Fields& field) { field("axis", axis); }

Activation::Activation(const Options& options)
    : Layer(Stateless<Options>("Activation", options, activate, /*passes_mask=*/true)) {}
ReLU::ReLU(const Options& options)
    : Layer(Stateless<Options>("ReLU", options, rectify, /*passes_mask=*/true)) {}
LeakyReLU::LeakyReLU(const Options& options)
    : Layer(Stateless<Options>("LeakyReLU", options, rectify_leakily, /*passes_mask=*/true)) {}
PReLU::PReLU(const Options& options) : Layer(PreluLayer("PReLU", options)) {}
ELU::ELU(const Options& options)
    : Layer(Stateless<Options>("ELU", options, rectify_smoothly, /*passes_mask=*/true)) {}
Softmax::Softmax(const Options& options)
    : Layer(Stateless<Options>("Softmax", options, softmax_of_valid, /*passes_mask=*/true)) {}

}  // namespace lockstep
