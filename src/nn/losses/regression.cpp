#include <numbers>

#include "nn/losses/loss.h"

namespace lockstep {
namespace {

Tensor squared_error(const Tensor& y, const Tensor& p) { return square(p - y); }

Tensor absolute_error(const Tensor& y, const Tensor& p) { return abs(p - y); }

Tensor percentage_error(const Tensor& y, const Tensor& p) {
  return 100 * abs((y - p) / maximum(abs(y), kKerasEpsilon));
}

Tensor squared_log_error(const Tensor& y, const Tensor& p) {
  return square(log1p(maximum(p, kKerasEpsilon)) - log1p(maximum(y, kKerasEpsilon)));
}

/// In a form that does not overflow.
Tensor log_cosh_error(const Tensor& y, const Tensor& p) {
  return p - y + softplus(-2 * (p - y)) - std::numbers::ln2;
}

Tensor poisson_deviance(const Tensor& y, const Tensor& p) { return p - y * log(p + kKerasEpsilon); }

Tensor huber_loss(const Tensor& y_true, const Tensor& y_pred, const HuberOptions& options) {
  const Tensor error = absolute_error(aligned_targets(y_true, y_pred), y_pred);
  return mean_within_examples(where(error <= options.delta, 0.5 * square(error),
                                    options.delta * (error - 0.5 * options.delta)));
}

Tensor negative_cosine(const Tensor& y_true, const Tensor& y_pred,
                       const CosineSimilarityOptions& options) {
  const Tensor targets = with_unit_length(aligned_targets(y_true, y_pred), options.axis);
  return -sum(targets * with_unit_length(y_pred, options.axis), {options.axis});
}

}  // namespace

MeanSquaredError::MeanSquaredError(const Options& options)
    : Loss(elementwise_loss("MeanSquaredError", options, squared_error)) {}

MeanAbsoluteError::MeanAbsoluteError(const Options& options)
    : Loss(elementwise_loss("MeanAbsoluteError", options, absolute_error)) {}

MeanAbsolutePercentageError::MeanAbsolutePercentageError(const Options& options)
    : Loss(elementwise_loss("MeanAbsolutePercentageError", options, percentage_error)) {}

MeanSquaredLogarithmicError::MeanSquaredLogarithmicError(const Options& options)
    : Loss(elementwise_loss("MeanSquaredLogarithmicError", options, squared_log_error)) {}

LogCosh::LogCosh(const Options& options)
    : Loss(elementwise_loss("LogCosh", options, log_cosh_error)) {}

Poisson::Poisson(const Options& options)
    : Loss(elementwise_loss("Poisson", options, poisson_deviance)) {}

void HuberOptions::fields(Fields& field) {
  field("delta", delta, Rule::positive());
  reduction_field(field, reduction);
}

Huber::Huber(const Options& options) : Loss(built_in_loss("Huber", options, huber_loss)) {}

void CosineSimilarityOptions::fields(Fields& field) {
  field("axis", axis);
  reduction_field(field, reduction);
}

CosineSimilarity::CosineSimilarity(const Options& options)
    : Loss(built_in_loss("CosineSimilarity", options, negative_cosine)) {}

}  // namespace lockstep
