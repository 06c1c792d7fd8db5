#include "nn/metrics/confusion.h"

#include <cmath>
#include <numeric>

namespace lockstep {
namespace {

constexpr Verdict kFalseNegative{.label = true, .predicted = false};
constexpr Verdict kTrueNegative{.label = false, .predicted = false};

/// The rest become -inf. Of equal values, the first wins.
Tensor keep_largest(const Tensor& y_pred, int count) {
  const int64_t classes = y_pred.dim(-1);
  require(count <= classes, "top_k is {}, but there are only {} classes", count, classes);
  Tensor kept = zeros(y_pred.shape(), DType::Bool);
  for (int i = 0; i < count; ++i)
    kept = logical_or(kept, one_hot(argmax(where(kept, -INFINITY, y_pred)), classes, DType::Bool));
  return where(kept, y_pred, -INFINITY);
}

Decisions select_decisions(Decisions all, const PrecisionOptions& options) {
  if (options.top_k) all.scores = keep_largest(all.scores, *options.top_k);
  if (!options.class_id) return all;
  const int id = *options.class_id;
  require(all.scores.rank() > 1 && id < all.scores.dim(-1),
          "class_id is {}, but the predictions have shape {}", id, all.scores.shape());
  const auto pick = [&](const Tensor& x) { return slice(x, -1, id, id + 1); };
  return {pick(all.labels), pick(all.scores), pick(all.weights)};
}

/// One total for each verdict: a scalar, or a value for each of several thresholds.
auto verdict_totals(const std::vector<Verdict>& verdicts, PrecisionOptions options) {
  if (options.thresholds.empty()) options.thresholds = {options.top_k ? -INFINITY : 0.5};
  return [=](const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) {
    const Decisions all = weighted_decisions(y_true, y_pred, sample_weight);
    if (std::ranges::max(options.thresholds) > 0)
      expect_probabilities(all.scores, {all.weights}, "a metric with a threshold",
                           "give it a threshold of 0");
    const Decisions decisions = select_decisions(all, options);
    std::vector<Tensor> totals;
    for (const Verdict verdict : verdicts) {
      const Tensor counts = count_verdict(decisions, verdict, options.thresholds);
      totals.push_back(options.thresholds.size() == 1 ? squeeze(counts, 0) : counts);
    }
    return totals;
  };
}

MetricFormula count_formula(Verdict verdict, const ThresholdOptions& options) {
  return {verdict_totals({verdict}, {.thresholds = options.thresholds}),
          [](const std::vector<Tensor>& totals) { return totals[0]; }};
}

/// The share of true positives among them and one kind of mistake.
MetricFormula hit_rate_formula(Verdict mistake, const PrecisionOptions& options) {
  return {verdict_totals({kTruePositive, mistake}, options), [](const std::vector<Tensor>& totals) {
            return divide_no_nan(totals[0], totals[0] + totals[1]);
          }};
}

}  // namespace

Decisions weighted_decisions(const Tensor& y_true, const Tensor& y_pred,
                             const Tensor& sample_weight) {
  const Tensor scores = cast(y_pred, DType::Float32).with_mask(y_pred.mask());
  const Tensor targets = aligned_targets(y_true, scores);
  const Tensor weights = masked_weights(scores, sample_weight);
  expect_binary_labels(targets, {weights});
  return {not_equal(targets, 0), scores, weights};
}

Tensor count_verdict(const Decisions& decisions, Verdict verdict,
                     const std::vector<double>& thresholds, bool by_label) {
  const Tensor weights = verdict.label ? where(decisions.labels, decisions.weights, 0)
                                       : where(decisions.labels, 0, decisions.weights);
  const Tensor above = expand_dims(decisions.scores, -1) > float_list(thresholds);
  Axes axes(decisions.scores.rank() - (by_label ? 1 : 0));
  std::iota(axes.begin(), axes.end(), 0);
  return sum(where(verdict.predicted ? above : logical_not(above), expand_dims(weights, -1), 0),
             axes);
}

void ThresholdOptions::fields(Fields& field) {
  number_list_field(field, "thresholds", thresholds, Rule::unit_interval());
  metric_name_field(field, name);
}

TruePositives::TruePositives(const Options& options)
    : Metric(built_in_metric("TruePositives", options, count_formula(kTruePositive, options))) {}

TrueNegatives::TrueNegatives(const Options& options)
    : Metric(built_in_metric("TrueNegatives", options, count_formula(kTrueNegative, options))) {}

FalsePositives::FalsePositives(const Options& options)
    : Metric(built_in_metric("FalsePositives", options, count_formula(kFalsePositive, options))) {}

FalseNegatives::FalseNegatives(const Options& options)
    : Metric(built_in_metric("FalseNegatives", options, count_formula(kFalseNegative, options))) {}

void PrecisionOptions::fields(Fields& field) {
  number_list_field(field, "thresholds", thresholds, Rule::unit_interval());
  field("top_k", top_k, Rule::positive());
  field("class_id", class_id, Rule::not_negative());
  metric_name_field(field, name);
}

Precision::Precision(const Options& options)
    : Metric(built_in_metric("Precision", options, hit_rate_formula(kFalsePositive, options))) {}

Recall::Recall(const Options& options)
    : Metric(built_in_metric("Recall", options, hit_rate_formula(kFalseNegative, options))) {}

}  // namespace lockstep
