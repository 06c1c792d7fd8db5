#pragma once

#include "lockstep/ops.h"

// How losses and metrics line up targets, predictions, weights and masks.
namespace lockstep {

/// `y_true` as floats in the shape of `y_pred`. Throws unless it fits.
Tensor aligned_targets(const Tensor& y_true, const Tensor& y_pred);
/// Class labels without the class axis of `y_pred`. Throws unless they fit.
Tensor aligned_labels(const Tensor& y_true, const Tensor& y_pred, int axis);
/// `weights` with the rank of `values`: weights for each example cover all of its values.
Tensor weights_for(const Tensor& values, const Tensor& weights);
/// A weight for each of `values`; 1 if `weights` is undefined.
Tensor weight_of_each(const Tensor& values, const Tensor& weights);
/// The same, and 0 where `values` is masked.
Tensor masked_weights(const Tensor& values, const Tensor& weights);
/// Both masks at once. Either may be undefined.
Tensor combine_masks(const Tensor& a, const Tensor& b);

/// Makes the step fail where `is_wrong` holds, unless one of `masks` is false or 0 there.
void refuse_where(Tensor is_wrong, const std::vector<Tensor>& masks, const Tensor& values,
                  const std::string& message);
/// Makes the step fail on a label outside 0 to 1 that no mask hides.
void expect_binary_labels(const Tensor& labels, const std::vector<Tensor>& masks);
/// Where values lie outside 0 to 1 by more than rounding explains.
Tensor outside_unit_interval(const Tensor& x);

}  // namespace lockstep
