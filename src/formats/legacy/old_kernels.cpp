#include "formats/legacy/old_kernels.h"

#include "core/numbers.h"
#include "nn/layer_state.h"

namespace lockstep {
namespace {

/// An array of this shape whose element i is `value(i)`.
Array array_from_index(const Shape& shape, const std::function<float(int64_t)>& value) {
  Array array = Array::uninitialized(shape);
  for (int64_t i = 0; i < array.size(); ++i) array.data<float>()[i] = value(i);
  return array;
}

/// Theano convolves, where the other back ends correlate.
Array mirror_window(const Array& kernel) {
  const std::vector<float> values = kernel.to_vector();
  const int64_t taps = kernel.shape().axes(0, -2).elements();
  const int64_t per_tap = kernel.size() / taps;
  return array_from_index(kernel.shape(), [&](int64_t i) {
    return values[(taps - 1 - i / per_tap) * per_tap + i % per_tap];
  });
}

/// cuDNN takes the block of each gate in column-major order.
Array from_cudnn_kernel(const Array& kernel, int64_t units) {
  const std::vector<float> values = kernel.to_vector();
  const int64_t rows = kernel.shape()[0];
  const int64_t width = kernel.shape()[1];
  return array_from_index(kernel.shape(), [&](int64_t i) {
    const int64_t column = i % width;
    const int64_t in_block = column % units * rows + i / width;
    return values[in_block / units * width + column / units * units + in_block % units];
  });
}

/// cuDNN has two biases, end to end. An LSTM takes their sum, and a GRU a row for each.
Array from_cudnn_bias(const Array& bias, const Shape& shape) {
  const std::vector<float> values = bias.to_vector();
  return array_from_index(shape, [&](int64_t i) {
    return shape.rank() == 2 ? values[i] : values[i] + values[i + shape[0]];
  });
}

}  // namespace

void upgrade_kernels(const Layer& layer, const std::vector<Variable>& variables,
                     std::vector<LazyArray>& arrays, bool theano) {
  if (arrays.size() != variables.size()) return;
  for (const Layer& inner : flatten_layers(layer)) {
    const auto& weights = state_of(inner.definition()).weights;
    if (weights.empty()) continue;
    const auto is_first = [&](const Variable& variable) {
      return &state_of(variable) == &state_of(weights[0].variable);
    };
    const size_t at =
        std::find_if(variables.begin(), variables.end(), is_first) - variables.begin();
    if (arrays[at].shape != variables[at].shape()) continue;
    const std::string class_name = inner.class_name();
    if (theano && class_name.starts_with("Conv")) arrays[at] = mirror_window(arrays[at].load());
    if (theano && class_name.starts_with("ConvLSTM") &&
        arrays[at + 1].shape == variables[at + 1].shape())
      arrays[at + 1] = mirror_window(arrays[at + 1].load());
    if ((class_name != "LSTM" && class_name != "GRU") || weights.size() != 3) continue;

    const Shape& recurrent = variables[at + 1].shape();
    if (arrays[at + 1].shape != recurrent || arrays[at + 2].shape != Shape{2 * recurrent[1]} ||
        (class_name == "GRU" && variables[at + 2].shape().rank() != 2))
      continue;
    for (const size_t i : {at, at + 1})
      arrays[i] = from_cudnn_kernel(arrays[i].load(), recurrent[0]);
    arrays[at + 2] = from_cudnn_bias(arrays[at + 2].load(), variables[at + 2].shape());
  }
}

}  // namespace lockstep
