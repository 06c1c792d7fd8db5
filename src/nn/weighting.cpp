#include "nn/weighting.h"

#include "core/fail.h"
#include "core/numbers.h"

namespace lockstep {

Tensor aligned_targets(const Tensor& y_true, const Tensor& y_pred) {
  Tensor targets = cast(y_true, y_pred.dtype());
  if (targets.rank() == y_pred.rank() + 1 && targets.dim(-1) == 1) targets = squeeze(targets, -1);
  if (targets.rank() + 1 == y_pred.rank() && y_pred.dim(-1) == 1)
    targets = expand_dims(targets, -1);
  require(targets.shape() == y_pred.shape(),
          "the targets have shape {}, but the model's output has shape {}{}", y_true.shape(),
          y_pred.shape(),
          targets.shape().elements() * y_pred.dim(-1) == y_pred.shape().elements()
              ? ". For class numbers, use sparse_categorical_crossentropy"
              : "");
  return targets;
}

Tensor aligned_labels(const Tensor& y_true, const Tensor& y_pred, int axis) {
  Shape expected = y_pred.shape();
  expected.erase(expected.begin() + normalize_axis(axis, y_pred.rank()));
  require(y_true.shape() == expected || y_true.shape() == y_pred.shape().with(axis, 1),
          "expected class numbers of shape {} for an output of shape {}, got {}{}", expected,
          y_pred.shape(), y_true.shape(),
          y_true.shape() == y_pred.shape() ? ". For one-hot targets, use categorical_crossentropy"
                                           : "");
  return reshape(y_true, expected);
}

Tensor weights_for(const Tensor& values, const Tensor& weights) {
  Shape shape = weights.shape();
  while (shape.rank() > values.rank() && shape.back() == 1) shape.pop_back();
  const bool fits = shape.rank() <= values.rank() &&
                    std::equal(shape.begin(), shape.end(), values.shape().begin(),
                               [](int64_t own, int64_t other) { return own == other || own == 1; });
  require(fits, "sample weights or masks of shape {} do not fit values of shape {}",
          weights.shape(), values.shape());
  shape.resize(values.rank(), 1);
  return reshape(weights, shape);
}

Tensor weight_of_each(const Tensor& values, const Tensor& weights) {
  return weights.defined() ? ones_like(values) * weights_for(values, weights) : ones_like(values);
}

Tensor combine_masks(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return a.defined() ? a : b;
  return logical_and(a, b);
}

}  // namespace lockstep
