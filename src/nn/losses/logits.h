#pragma once

#include "lockstep/ops.h"

// Probabilities round to 0 and 1, where their logarithms and gradients are lost. If the trace shows
// the sigmoid or softmax that made them, these go back to its input. If not, they give an undefined
// tensor.
namespace lockstep {

/// log(p).
Tensor log_behind(const Tensor& p);
/// log(p / (1 - p)).
Tensor log_odds_behind(const Tensor& p);
/// Values whose softmax along `axis` is p, divided by its sum along that axis.
Tensor class_logits_behind(const Tensor& p, int axis);

}  // namespace lockstep
