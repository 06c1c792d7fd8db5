#include "nn/losses/loss.h"

namespace lockstep {
namespace {

/// The mean over the last axis of a function of the error. An output of one axis is one value for
/// each example.
template <class Function>
Tensor mean_error(const Tensor& y_true, const Tensor& y_pred, const Function& function) {
  const Tensor values = function(y_pred - aligned_targets(y_true, y_pred));
  return values.rank() > 1 ? mean(values, {-1}) : values;
}

}  // namespace

MeanSquaredError::MeanSquaredError(const Options& options)
    : Loss(built_in_loss("MeanSquaredError", options,
                         [](const Tensor& y_true, const Tensor& y_pred, const Options&) {
                           return mean_error(y_true, y_pred, square);
                         })) {}

MeanAbsoluteError::MeanAbsoluteError(const Options& options)
    : Loss(built_in_loss("MeanAbsoluteError", options,
                         [](const Tensor& y_true, const Tensor& y_pred, const Options&) {
                           return mean_error(y_true, y_pred,
                                             [](const Tensor& error) { return abs(error); });
                         })) {}

}  // namespace lockstep
