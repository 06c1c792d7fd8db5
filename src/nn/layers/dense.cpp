#include "nn/layers/built_in.h"

namespace lockstep {
namespace {

class DenseLayer : public Configured<DenseOptions> {
 public:
  using Configured::Configured;

  void build(const std::vector<Shape>& shapes) override {
    require(shapes[0].rank() >= 2, "expected input of shape (batch, ..., features), got {}",
            shapes[0]);
    kernel_ = add_weight("kernel", {shapes[0].back(), options_.units}, kernel_options(options_));
    if (options_.use_bias) bias_ = add_weight("bias", {options_.units}, bias_options(options_));
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    expect_features(inputs.shape(), kernel_.shape()[0]);
    return options_.activation(add_bias(matmul(inputs, kernel_), bias_));
  }

  bool passes_mask() const override { return true; }

 private:
  Variable kernel_;
  Variable bias_;
};

}  // namespace

void DenseOptions::fields(Fields& field) {
  field("units", units, Rule::positive());
  kernel_and_bias_fields(field, *this);
}

Dense::Dense(const Options& options) : Layer(DenseLayer("Dense", options)) {}

}  // namespace lockstep
