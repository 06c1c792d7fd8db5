#include "nn/metrics/confusion.h"

namespace lockstep {
namespace {

/// Rising, from just below every score to just above.
std::vector<double> auc_thresholds(const AUCOptions& options) {
  std::vector<double> thresholds = options.thresholds;
  for (int i = 1; options.thresholds.empty() && i < options.num_thresholds - 1; ++i)
    thresholds.push_back(i / (options.num_thresholds - 1.0));
  append(thresholds, std::array{-kKerasEpsilon, 1 + kKerasEpsilon});
  std::sort(thresholds.begin(), thresholds.end());
  return thresholds;
}

std::vector<Tensor> auc_totals(const Tensor& y_true, const Tensor& y_pred,
                               const Tensor& sample_weight, const AUCOptions& options) {
  require(!options.multi_label || y_pred.rank() == 2,
          "multi_label needs predictions of shape (batch, labels), got {}", y_pred.shape());
  require(options.label_weights.empty() || std::ssize(options.label_weights) == y_pred.dim(-1),
          "there are {} label_weights for predictions of shape {}", options.label_weights.size(),
          y_pred.shape());
  Decisions decisions = weighted_decisions(y_true, y_pred, sample_weight);
  if (!options.from_logits)
    expect_probabilities(decisions.scores, {decisions.weights}, "AUC", "give it from_logits=True");
  decisions.scores = options.from_logits ? sigmoid(decisions.scores) : clip(decisions.scores, 0, 1);
  if (!options.multi_label && !options.label_weights.empty())
    decisions.weights = decisions.weights * float_list(options.label_weights);
  const std::vector<double> thresholds = auc_thresholds(options);
  return {count_verdict(decisions, kTruePositive, thresholds, options.multi_label),
          count_verdict(decisions, kFalsePositive, thresholds, options.multi_label)};
}

// A strip of the area lies between two neighbouring thresholds.
Tensor at_lower(const Tensor& x) { return slice(x, -1, 0, x.dim(-1) - 1); }
Tensor at_upper(const Tensor& x) { return slice(x, -1, 1, x.dim(-1)); }
Tensor drop_across(const Tensor& x) { return at_lower(x) - at_upper(x); }
/// Every example passes the first threshold.
Tensor share_of_all(const Tensor& part, const Tensor& counts) {
  return divide_no_nan(part, slice(counts, -1, 0, 1));
}

/// Precision is not linear between thresholds. The counts are taken to be, and their ratio is
/// integrated exactly.
Tensor interpolated_precision_strips(const Tensor& hits, const Tensor& predicted) {
  const Tensor slope = divide_no_nan(drop_across(hits), maximum(drop_across(predicted), 0));
  const Tensor intercept = at_upper(hits) - slope * at_upper(predicted);
  const Tensor ratio =
      where(at_upper(predicted) > 0, divide_no_nan(at_lower(predicted), at_upper(predicted)), 1);
  return share_of_all(slope * (drop_across(hits) + intercept * log(ratio)), hits);
}

Tensor auc_strips(const Tensor& hits, const Tensor& false_alarms, const AUCOptions& options) {
  const bool is_roc = options.curve == "ROC";
  const bool interpolates = options.summation_method == "interpolation";
  if (!is_roc && interpolates) return interpolated_precision_strips(hits, hits + false_alarms);
  const Tensor recall = share_of_all(hits, hits);
  const Tensor x = is_roc ? share_of_all(false_alarms, false_alarms) : recall;
  const Tensor y = is_roc ? recall : divide_no_nan(hits, hits + false_alarms);
  if (interpolates) return drop_across(x) * (at_lower(y) + at_upper(y)) / 2;
  return drop_across(x) * (options.summation_method == "minoring"
                               ? minimum(at_lower(y), at_upper(y))
                               : maximum(at_lower(y), at_upper(y)));
}

MetricFormula auc_formula(const AUCOptions& options) {
  return {[=](const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight) {
            return auc_totals(y_true, y_pred, sample_weight, options);
          },
          [=](const std::vector<Tensor>& totals) {
            Tensor areas = sum(auc_strips(totals[0], totals[1], options), {-1});
            if (!options.multi_label) return areas;
            if (options.label_weights.empty()) return mean(areas);
            const Tensor weights = float_list(options.label_weights);
            return divide_no_nan(sum(areas * weights), sum(weights));
          }};
}

}  // namespace

void AUCOptions::fields(Fields& field) {
  field("num_thresholds", num_thresholds, {.minimum = 2, .maximum = 1e6});
  field("curve", curve, Rule::one_of({"ROC", "PR"}));
  field("summation_method", summation_method,
        Rule::one_of({"interpolation", "minoring", "majoring"}));
  number_list_field(field, "thresholds", thresholds, Rule::unit_interval());
  field("multi_label", multi_label);
  number_list_field(field, "label_weights", label_weights, Rule::not_negative());
  field("from_logits", from_logits);
  // The predictions tell how many labels there are.
  field.ignore({"num_labels"});
  metric_name_field(field, name);
}

AUC::AUC(const Options& options) : Metric(built_in_metric("AUC", options, auc_formula(options))) {}

}  // namespace lockstep
