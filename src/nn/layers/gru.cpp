#include "nn/layers/recurrent.h"

namespace lockstep {
namespace {

class GruLayer : public Recurrent<GRUOptions> {
 public:
  GruLayer(const std::string& class_name, const GRUOptions& options)
      : Recurrent(class_name, options, 3, 1) {}

 private:
  // With reset_after, one row goes with each kernel.
  Variable make_bias() override {
    if (!options_.reset_after) return Recurrent::make_bias();
    return add_weight("bias", {2, 3 * options_.units}, bias_options(options_));
  }

  Unrolled run(const Tensor& x, const TensorList& states, const Tensor& mask,
               const Tensor& kept) override {
    const int64_t units = options_.units;
    const auto gates_of = [&](const Tensor& all) { return slice(all, -1, 0, 2 * units); };
    const auto candidate_of = [&](const Tensor& all) {
      return slice(all, -1, 2 * units, 3 * units);
    };
    const TensorList biases =
        bias_.defined() ? split(bias_, options_.reset_after ? 2 : 1, 0) : TensorList();
    const Tensor projected = biases.empty() ? matmul(x, kernel_) : matmul(x, kernel_) + biases[0];
    const Tensor recurrent = recurrent_kernel_;
    const Tensor gate_kernel = options_.reset_after ? recurrent : gates_of(recurrent);
    const Tensor candidate_kernel = candidate_of(recurrent);

    const auto cell = [&](const Tensor& input, const TensorList& before) -> TensorList {
      const Tensor h = kept.defined() ? before[0] * kept : before[0];
      Tensor inner = matmul(h, gate_kernel);
      if (biases.size() == 2) inner = inner + biases[1];
      const TensorList gates = split(gates_of(input) + gates_of(inner), 2, 1);
      const Tensor update = options_.recurrent_activation(gates[0]);
      const Tensor reset = options_.recurrent_activation(gates[1]);
      const Tensor recalled =
          options_.reset_after ? reset * candidate_of(inner) : matmul(reset * h, candidate_kernel);
      return {update * before[0] +
              (1 - update) * options_.activation(candidate_of(input) + recalled)};
    };
    return scan_cell(cell, projected, states, mask);
  }
};

}  // namespace

void GRUOptions::fields(Fields& field) {
  recurrent_fields(field, *this);
  field("recurrent_activation", recurrent_activation);
  field("reset_after", reset_after);
}

GRU::GRU(const Options& options) : Layer(GruLayer("GRU", options)) {}
GRUCell::GRUCell(const Options& options) : Layer(GruLayer("GRUCell", options)) {}

}  // namespace lockstep
