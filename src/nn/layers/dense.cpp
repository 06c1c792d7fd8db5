#include "nn/layers/lora.h"

namespace lockstep {
namespace {

class DenseLayer : public WithLora<DenseOptions> {
 public:
  using WithLora::WithLora;

  void build(const std::vector<Shape>& shapes) override {
    require(shapes[0].rank() >= 2, "expected input of shape (batch, ..., features), got {}",
            shapes[0]);
    const Variable kernel =
        add_weight("kernel", {shapes[0].back(), options_.units}, kernel_options(options_));
    if (options_.use_bias) bias_ = add_weight("bias", {options_.units}, bias_options(options_));
    attach_to(kernel, kernel_options(options_));
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    expect_features(inputs.shape(), kernel().shape()[0]);
    const Tensor y = add_bias(matmul(inputs, kernel()), bias_);
    return options_.activation(is_enabled() ? y + through_b(matmul(inputs, a_)) : y);
  }

  bool passes_mask() const override { return true; }

 private:
  Variable bias_;
};

}  // namespace

void DenseOptions::fields(Fields& field) {
  field("units", units, Rule::positive());
  kernel_and_bias_fields(field, *this);
  lora_fields(field, lora_rank, lora_alpha);
}

Dense::Dense(const Options& options) : Layer(DenseLayer("Dense", options)) {}

}  // namespace lockstep
