#include "nn/layers/built_in.h"

namespace lockstep {

void FlattenOptions::fields(Fields& field) { field.fixed("data_format", "channels_last"); }

Flatten::Flatten(const Options& options)
    : Layer(Stateless<Options>(
          "Flatten", options,
          [](const Tensor& x, const Options&) {
            return reshape(x, {x.dim(0), -1});
          },
          /*passes_mask=*/false)) {}

}  // namespace lockstep
