#include "ops/lstm.h"

#include "nn/layers/recurrent.h"

namespace lockstep {
namespace {

class LstmLayer : public Recurrent<LSTMOptions> {
 public:
  LstmLayer(const std::string& class_name, const LSTMOptions& options)
      : Recurrent(class_name, options, 4, 2) {}

 private:
  Variable make_bias() override {
    const WeightOptions bias = bias_options(options_);
    return add_weight("bias", {4 * options_.units},
                      options_.unit_forget_bias ? with_unit_forget_bias(bias) : bias);
  }

  Unrolled run(const Tensor& x, const TensorList& states, const Tensor& mask,
               const Tensor& kept) override {
    const Tensor recurrent = recurrent_kernel_;
    if (options_.activation.is("tanh") && options_.recurrent_activation.is("sigmoid") &&
        !kept.defined()) {
      const TensorList results =
          lstm(x, {kernel_, bias_.defined() ? bias_.read() : Tensor(), recurrent}, states[0],
               states[1], mask);
      return {results[0], results[1], sublist(results, 1)};
    }
    const Tensor projected = add_bias(matmul(x, kernel_), bias_);
    const auto cell = [&](const Tensor& input, const TensorList& before) {
      return lstm_step(input + matmul(kept.defined() ? before[0] * kept : before[0], recurrent),
                       before[1], options_.activation, options_.recurrent_activation);
    };
    return scan_cell(cell, projected, states, mask);
  }
};

}  // namespace

WeightOptions with_unit_forget_bias(WeightOptions bias) {
  bias.initializer = Initializer([given = bias.initializer](const Shape& shape) {
    Array values = given(shape).astype(DType::Float32).clone();
    std::fill_n(values.data<float>() + shape[0] / 4, shape[0] / 4, 1.0F);
    return values;
  });
  return bias;
}

TensorList lstm_step(const Tensor& sums, const Tensor& c, const ActivationFunction& activation,
                     const ActivationFunction& gate) {
  const TensorList z = split(sums, 4, -1);
  const Tensor next = gate(z[1]) * c + gate(z[0]) * activation(z[2]);
  return {gate(z[3]) * activation(next), next};
}

void LSTMOptions::fields(Fields& field) {
  recurrent_fields(field, *this);
  field("recurrent_activation", recurrent_activation);
  field("unit_forget_bias", unit_forget_bias);
}

LSTM::LSTM(const Options& options) : Layer(LstmLayer("LSTM", options)) {}
LSTMCell::LSTMCell(const Options& options) : Layer(LstmLayer("LSTMCell", options)) {}

}  // namespace lockstep
