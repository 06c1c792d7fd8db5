#pragma once

#include "lockstep/ops.h"

// Functions that activations, layers and plain ops share.
namespace lockstep {

Tensor leaky_relu(const Tensor& x, double slope);
Tensor exponential_linear(const Tensor& x, double alpha);
Tensor approximate_gelu(const Tensor& x);
Tensor softmax_over(const Tensor& x, const Axes& axes);
/// Lowers the scores outside `mask` so far that a softmax passes over them.
Tensor masked_scores(const Tensor& scores, const Tensor& mask);
/// x over its Euclidean length along `axes`, or over `epsilon` if that is more.
Tensor unit_length(const Tensor& x, const Axes& axes, double epsilon);

}  // namespace lockstep
