#include "nn/losses/loss.h"

// Losses for segmentation, from how far predictions and targets overlap.
namespace lockstep {
namespace {

/// 1 - overlap / (overlap + alpha * false positives + beta * false negatives + epsilon)
Tensor overlap_loss(const Tensor& y_true, const Tensor& y_pred, const TverskyOptions& options,
                    double epsilon) {
  const Tensor mask = y_pred.mask();
  const auto total = [&](const Tensor& x) {
    return sum(mask.defined() ? where(weights_for(x, mask), x, 0) : x,
               options.axis.value_or(Axes()));
  };
  const Tensor y = aligned_targets(y_true, y_pred);
  const Tensor overlap = total(y * y_pred);
  const Tensor wrong = total(options.alpha * (1 - y) * y_pred + options.beta * y * (1 - y_pred));
  Tensor loss = 1 - overlap / (overlap + wrong + epsilon);
  if (!mask.defined() || loss.rank() >= mask.rank()) return loss;
  // Each position that the mask lists has the loss of the sum that it is in.
  Shape shape = loss.shape();
  shape.resize(mask.rank(), 1);
  return broadcast_to(reshape(loss, shape), mask.shape());
}

Tensor dice_loss(const Tensor& y_true, const Tensor& y_pred, const DiceOptions& options) {
  return overlap_loss(y_true, y_pred, {.axis = options.axis}, kKerasEpsilon / 2);
}

Tensor tversky_loss(const Tensor& y_true, const Tensor& y_pred, const TverskyOptions& options) {
  return overlap_loss(y_true, y_pred, options, kKerasEpsilon);
}

}  // namespace

void DiceOptions::fields(Fields& field) {
  field("axis", axis);
  reduction_field(field, reduction);
}

Dice::Dice(const Options& options) : Loss(built_in_loss("Dice", options, dice_loss)) {}

void TverskyOptions::fields(Fields& field) {
  field("alpha", alpha, Rule::not_negative());
  field("beta", beta, Rule::not_negative());
  field("axis", axis);
  reduction_field(field, reduction);
}

Tversky::Tversky(const Options& options) : Loss(built_in_loss("Tversky", options, tversky_loss)) {}

}  // namespace lockstep
