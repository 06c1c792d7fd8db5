#include "nn/metrics/metric.h"

namespace lockstep {
namespace {

/// True positives, predicted positives and real positives.
std::vector<Tensor> f_score_totals(const Tensor& y_true, const Tensor& y_pred,
                                   const Tensor& sample_weight, const FBetaScoreOptions& options) {
  require(y_pred.rank() == 2, "expected predictions of shape (batch, classes), got {}",
          y_pred.shape());
  require(
      options.threshold || y_pred.dim(-1) > 1,
      "of a single output, every prediction would be positive; give it a threshold such as 0.5");
  const Tensor targets = aligned_targets(y_true, y_pred);
  const Tensor chosen = options.threshold
                            ? y_pred > *options.threshold
                            : logical_and(y_pred >= max(y_pred, {-1}, true), abs(y_pred) > 1e-9);
  const Tensor weights = masked_weights(y_pred, sample_weight);
  expect_binary_labels(targets, {weights});
  if (options.threshold)
    expect_probabilities(y_pred, {weights}, "an F-score with a threshold",
                         "leave the threshold out to count the highest");
  const Tensor predicted = where(chosen, weights, 0);
  const Axes axes = options.average == "micro" ? Axes{0, 1} : Axes{0};
  return {sum(predicted * targets, axes), sum(predicted, axes), sum(weights * targets, axes)};
}

Tensor f_score_result(const std::vector<Tensor>& totals, const FBetaScoreOptions& options) {
  const Tensor& support = totals[2];
  const Tensor precision = totals[0] / (totals[1] + kKerasEpsilon);
  const Tensor recall = totals[0] / (support + kKerasEpsilon);
  const double emphasis = options.beta * options.beta;
  const Tensor scores =
      (1 + emphasis) * precision * recall / (emphasis * precision + recall + kKerasEpsilon);
  if (options.average == "weighted") return sum(scores * support) / (sum(support) + kKerasEpsilon);
  return options.average == "macro" ? mean(scores) : scores;
}

MetricFormula f_score_formula(const FBetaScoreOptions& options) {
  return {[=](const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) {
            return f_score_totals(y_true, y_pred, sample_weight, options);
          },
          [=](const std::vector<Tensor>& totals) { return f_score_result(totals, options); }};
}

template <class Options>
void f_score_fields(Fields& field, Options& options) {
  field("average", options.average, Rule::one_of({"micro", "macro", "weighted"}));
  field("threshold", options.threshold, {.minimum = 0, .maximum = 1, .above_minimum = true});
  metric_name_field(field, options.name);
}

}  // namespace

void F1ScoreOptions::fields(Fields& field) { f_score_fields(field, *this); }

F1Score::F1Score(const Options& options)
    : Metric(built_in_metric(
          "F1Score", options,
          f_score_formula({.average = options.average, .threshold = options.threshold}))) {}

void FBetaScoreOptions::fields(Fields& field) {
  f_score_fields(field, *this);
  field("beta", beta, Rule::positive());
}

FBetaScore::FBetaScore(const Options& options)
    : Metric(built_in_metric("FBetaScore", options, f_score_formula(options))) {}

}  // namespace lockstep
