#include "nn/layers/built_in.h"

namespace lockstep {

void ActivationOptions::fields(Fields& field) { field("activation", activation); }

Activation::Activation(const Options& options)
    : Layer(Stateless<Options>(
          "Activation", options, [](const Tensor& x, const Options& o) { return o.activation(x); },
          /*passes_mask=*/true)) {}

}  // namespace lockstep
