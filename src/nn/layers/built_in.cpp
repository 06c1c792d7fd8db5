#include "nn/layers/built_in.h"

#include "nn/layers/operations.h"
#include "nn/network.h"

namespace lockstep {

const Catalog<Layer>& built_in_layers() {
  static const Catalog<Layer> catalog = [] {
    Catalog<Layer> layers = {
        {{"InputLayer"}, load_input_layer},
        {{"Sequential"}, load_sequential},
        {{"Functional"}, load_functional},
        {{"Activation"}, from_options<Activation>},
        {{"BatchNormalization"}, from_options<BatchNormalization>},
        {{"Conv2D"}, from_options<Conv2D>},
        {{"Dense"}, from_options<Dense>},
        {{"Dropout"}, from_options<Dropout>},
        {{"Embedding"}, from_options<Embedding>},
        {{"Flatten"}, from_options<Flatten>},
        {{"LSTM"}, from_options<LSTM>},
        {{"MaxPooling2D"}, from_options<MaxPooling2D>},
    };
    append(layers, operation_layers());
    return layers;
  }();
  return catalog;
}

void NameOptions::fields(Fields& /*field*/) {}

void expect_axes(const Shape& shape, const std::vector<std::string>& axes) {
  require(shape.size() == axes.size(), "expected input of shape ({}), got {}", join(axes), shape);
}

void expect_features(const Shape& shape, int64_t features) {
  require(!shape.empty() && shape.back() == features,
          "expected input of shape (..., {0}), got {1}. The layer was built for {0} features; "
          "check the last axis of x",
          features, shape);
}

Tensor add_bias(const Tensor& x, const Variable& bias) { return bias.defined() ? x + bias : x; }

Tensor dropout_factors(const RandomStream& random, const Shape& shape, double rate, DType dtype) {
  return where(random.uniform(shape) < rate, 0, full({}, 1 / (1 - rate), dtype));
}

}  // namespace lockstep
