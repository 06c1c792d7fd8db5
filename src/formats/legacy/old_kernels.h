#pragma once

#include "io/lazy_array.h"
#include "lockstep/layer.h"

namespace lockstep {

/// Rearranges the arrays that Keras 2 stored in another layout: those of the CuDNN layers, and
/// Theano's convolution kernels. `arrays` are for `variables`, the weights of `layer`.
void upgrade_kernels(const Layer& layer, const std::vector<Variable>& variables,
                     std::vector<LazyArray>& arrays, bool theano);

}  // namespace lockstep
