#include "nn/metrics/metric.h"

namespace lockstep {
namespace {

MetricFormula root_mean_square_formula() {
  MetricFormula formula = mean_of([](const Tensor& y_true, const Tensor& y_pred) {
    return square(y_pred - aligned_targets(y_true, y_pred));
  });
  return {formula.totals, [result = formula.result](const std::vector<Tensor>& totals) {
            return sqrt(result(totals));
          }};
}

std::vector<Tensor> r2_totals(const Tensor& y_true, const Tensor& y_pred,
                              const Tensor& sample_weight) {
  require(y_pred.rank() <= 2, "expected predictions of shape (batch, outputs), got {}",
          y_pred.shape());
  const Tensor targets = aligned_targets(y_true, y_pred);
  const Tensor weights = masked_weights(y_pred, sample_weight);
  const Tensor is_counted = any(not_equal(reshape(weights, {weights.dim(0), -1}), 0), {1});
  return {sum(weights, {0}), sum(weights * targets, {0}), sum(weights * square(targets), {0}),
          sum(weights * square(targets - y_pred), {0}), sum(cast(is_counted, DType::Float32))};
}

/// The second pass makes the mean of equal targets exact.
Tensor r2_origin(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) {
  const Tensor targets = aligned_targets(y_true, y_pred);
  const Tensor weights = masked_weights(y_pred, sample_weight);
  const auto average = [&](const Tensor& x) {
    return divide_no_nan(sum(weights * x, {0}), sum(weights, {0}));
  };
  const Tensor rough = average(targets);
  return rough + average(targets - rough);
}

Tensor r2_result(const std::vector<Tensor>& totals, const R2ScoreOptions& options) {
  const Tensor variation = maximum(totals[2] - totals[1] * (totals[1] / totals[0]), 0);
  const Tensor& residual = totals[3];
  Tensor score =
      where(equal(residual, 0), 1,
            where(logical_and(equal(variation, 0), residual > 0), 0, 1 - residual / variation));
  if (options.class_aggregation == "uniform_average") score = mean(score);
  if (options.class_aggregation == "variance_weighted_average")
    score = sum(score * variation) / sum(variation);
  if (options.num_regressors == 0) return score;
  const Tensor freedom = totals[4] - 1;
  return where(freedom > options.num_regressors,
               1 - (1 - score) * freedom / (freedom - options.num_regressors), score);
}

}  // namespace

RootMeanSquaredError::RootMeanSquaredError(const Options& options)
    : Metric(built_in_metric("RootMeanSquaredError", options, root_mean_square_formula())) {}

void R2ScoreOptions::fields(Fields& field) {
  field("class_aggregation", class_aggregation,
        Rule::one_of({"uniform_average", "variance_weighted_average"}));
  field("num_regressors", num_regressors, Rule::not_negative());
  metric_name_field(field, name);
}

R2Score::R2Score(const Options& options)
    : Metric(built_in_metric("R2Score", options,
                             MetricFormula{r2_totals,
                                           [=](const std::vector<Tensor>& totals) {
                                             return r2_result(totals, options);
                                           },
                                           r2_origin})) {}

}  // namespace lockstep
