#include "nn/layers/recurrent.h"

namespace lockstep {
namespace {

class SimpleRnnLayer : public Recurrent<SimpleRNNOptions> {
 public:
  SimpleRnnLayer(const std::string& class_name, const SimpleRNNOptions& options)
      : Recurrent(class_name, options, 1, 1) {}

 private:
  Unrolled run(const Tensor& x, const TensorList& states, const Tensor& mask,
               const Tensor& kept) override {
    const Tensor recurrent = recurrent_kernel_;
    const auto cell = [&](const Tensor& input, const TensorList& before) -> TensorList {
      return {options_.activation(
          input + matmul(kept.defined() ? before[0] * kept : before[0], recurrent))};
    };
    return scan_cell(cell, add_bias(matmul(x, kernel_), bias_), states, mask);
  }
};

}  // namespace

void SimpleRNNOptions::fields(Fields& field) { recurrent_fields(field, *this); }

SimpleRNN::SimpleRNN(const Options& options) : Layer(SimpleRnnLayer("SimpleRNN", options)) {}
SimpleRNNCell::SimpleRNNCell(const Options& options)
    : Layer(SimpleRnnLayer("SimpleRNNCell", options)) {}

}  // namespace lockstep
