#include "ops/lstm.h"

#include "nn/layers/recurrent.h"

namespace lockstep {
namespace {

class LstmLayer : public Recurrent<LSTMOptions> {
 public:
  explicit LstmLayer(const LSTMOptions& options) : Recurrent("LSTM", options, 4, 2) {}

 private:
  Variable make_bias() override {
    WeightOptions bias = bias_options(options_);
    if (options_.unit_forget_bias) {
      bias.initializer = Initializer([this](const Shape& shape) {
        Array values = options_.bias_initializer(shape).astype(DType::Float32).clone();
        std::fill_n(values.data<float>() + options_.units, options_.units, 1.0F);
        return values;
      });
    }
    return add_weight("bias", {4 * options_.units}, bias);
  }

  TensorList run(const Tensor& x, const TensorList& states, const Tensor& mask,
                 const Tensor& kept) override {
    const Tensor recurrent = recurrent_kernel_;
    if (options_.activation.is("tanh") && options_.recurrent_activation.is("sigmoid") &&
        !kept.defined()) {
      return lstm(x, {kernel_, bias_.defined() ? bias_.read() : Tensor(), recurrent}, states[0],
                  states[1], mask);
    }
    const Tensor projected = add_bias(matmul(x, kernel_), bias_);
    const auto cell = [&](const Tensor& input, const TensorList& before) -> TensorList {
      const TensorList z =
          split(input + matmul(kept.defined() ? before[0] * kept : before[0], recurrent), 4, 1);
      const ActivationFunction& gate = options_.recurrent_activation;
      const Tensor c = gate(z[1]) * before[1] + gate(z[0]) * options_.activation(z[2]);
      return {gate(z[3]) * options_.activation(c), c};
    };
    return run_cell(cell, projected, states, mask);
  }
};

}  // namespace

void LSTMOptions::fields(Fields& field) {
  recurrent_fields(field, *this);
  field("recurrent_activation", recurrent_activation);
  field("unit_forget_bias", unit_forget_bias);
}

LSTM::LSTM(const Options& options) : Layer(LstmLayer(options)) {}

}  // namespace lockstep
