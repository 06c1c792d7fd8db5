#include "nn/losses/loss.h"

namespace lockstep {
namespace {

/// Targets are -1 and 1, or, if the whole batch holds nothing else, 0 and 1.
Tensor hinge_shortfall(const Tensor& y, const Tensor& p) {
  const Tensor is_binary = all(logical_or(equal(y, 0), equal(y, 1)));
  return maximum(1 - where(is_binary, 2 * y - 1, y) * p, 0);
}

Tensor squared_shortfall(const Tensor& y, const Tensor& p) { return square(hinge_shortfall(y, p)); }

Tensor categorical_hinge(const Tensor& y_true, const Tensor& y_pred,
                         const LossOptions& /*options*/) {
  const Tensor targets = aligned_targets(y_true, y_pred);
  return maximum(max((1 - targets) * y_pred, {-1}) - sum(targets * y_pred, {-1}) + 1, 0);
}

}  // namespace

Hinge::Hinge(const Options& options) : Loss(elementwise_loss("Hinge", options, hinge_shortfall)) {}

SquaredHinge::SquaredHinge(const Options& options)
    : Loss(elementwise_loss("SquaredHinge", options, squared_shortfall)) {}

CategoricalHinge::CategoricalHinge(const Options& options)
    : Loss(built_in_loss("CategoricalHinge", options, categorical_hinge)) {}

}  // namespace lockstep
