#include "nn/layers/built_in.h"

namespace lockstep {
namespace {

class DropoutLayer : public Configured<DropoutOptions> {
 public:
  using Configured::Configured;

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    const Tensor& x = inputs;
    if (!options.training || options_.rate == 0) return x;
    return x * dropout_factors(random_, noise_shape(x.shape()), options_.rate,
                               is_float(x.dtype()) ? x.dtype() : compute_dtype());
  }

  bool passes_mask() const override { return true; }

 private:
  Shape noise_shape(const Shape& input) const {
    Shape shape = options_.noise_shape.value_or(input);
    require(shape.rank() <= input.rank(), "noise_shape {} has more axes than the input {}", shape,
            input);
    for (int axis = -shape.rank(); axis < 0; ++axis) {
      if (shape.dim(axis) == kUnknown) shape = shape.with(axis, input.dim(axis));
    }
    return shape;
  }

  RandomStream random_{options_.seed};
};

}  // namespace

void DropoutOptions::fields(Fields& field) {
  field("rate", rate, Rule::below_one());
  field("noise_shape", noise_shape, Rule::positive());
  field("seed", seed);
}

Dropout::Dropout(const Options& options) : Layer(DropoutLayer("Dropout", options)) {}

}  // namespace lockstep
