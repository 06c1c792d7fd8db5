#include "nn/weighting.h"

#include "core/fail.h"
#include "core/numbers.h"
#include "lockstep/variable.h"

namespace lockstep {
namespace {

/// The shape of weights with the rank of the values, if their leading axes agree.
std::optional<Shape> lined_up(Shape weights, const Shape& values) {
  while (weights.rank() > values.rank() && weights.back() == 1) weights.pop_back();
  if (weights.rank() > values.rank() ||
      !std::equal(weights.begin(), weights.end(), values.begin(),
                  [](int64_t own, int64_t other) { return own == other || own == 1; }))
    return std::nullopt;
  weights.resize(values.rank(), 1);
  return weights;
}

}  // namespace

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
  const std::optional<Shape> shape = lined_up(weights.shape(), values.shape());
  if (!shape) {
    fail("sample weights or masks of shape {} do not fit values of shape {}", weights.shape(),
         values.shape());
  }
  return reshape(weights, *shape);
}

Tensor weight_of_each(const Tensor& values, const Tensor& weights) {
  return weights.defined() ? ones_like(values) * weights_for(values, weights) : ones_like(values);
}

Tensor masked_weights(const Tensor& values, const Tensor& weights) {
  const Tensor each = weight_of_each(values, weights);
  return values.mask().defined() ? where(weights_for(values, values.mask()), each, 0) : each;
}

Tensor combine_masks(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return a.defined() ? a : b;
  return logical_and(a, b);
}

void refuse_where(Tensor is_wrong, const std::vector<Tensor>& masks, const Tensor& values,
                  const std::string& message) {
  for (const Tensor& mask : masks) {
    if (mask.defined() && lined_up(mask.shape(), is_wrong.shape()))
      is_wrong = logical_and(is_wrong, cast(weights_for(is_wrong, mask), DType::Bool));
  }
  check(logical_not(is_wrong), values, message);
}

Tensor outside_unit_interval(const Tensor& x) {
  constexpr double kSlack = 1e-4;
  return abs(x - 0.5) > 0.5 + kSlack;
}

void expect_binary_labels(const Tensor& labels, const std::vector<Tensor>& masks) {
  refuse_where(outside_unit_interval(labels), masks, labels,
               "the label {} is outside the range 0 to 1 of a binary target. Number two classes 0 "
               "and 1, or scale the targets. For more classes, use a unit for each and "
               "sparse_categorical_crossentropy");
}

}  // namespace lockstep
