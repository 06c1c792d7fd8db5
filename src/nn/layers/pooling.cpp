#include "nn/layers/built_in.h"

namespace lockstep {
namespace {

Tensor pool_maximum(const Tensor& x, const Pooling2DOptions& options) {
  return max_pool2d(x, options.pool_size,
                    {options.strides.value_or(options.pool_size), options.padding});
}

}  // namespace

void Pooling2DOptions::fields(Fields& field) {
  field("pool_size", pool_size, Rule::positive());
  field("strides", strides, Rule::positive());
  field("padding", padding, Rule::one_of({"valid", "same"}));
  field.fixed("data_format", "channels_last");
}

MaxPooling2D::MaxPooling2D(const Options& options)
    : Layer(Stateless<Options>("MaxPooling2D", options, pool_maximum, /*passes_mask=*/false)) {}

}  // namespace lockstep
