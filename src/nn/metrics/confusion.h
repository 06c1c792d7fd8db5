#pragma once

#include "nn/metrics/metric.h"

// Counts of right and wrong yes-or-no decisions.
namespace lockstep {

/// All three have the shape of the predictions.
struct Decisions {
  Tensor labels;
  Tensor scores;
  Tensor weights;
};
Decisions weighted_decisions(const Tensor& y_true, const Tensor& y_pred,
                             const Tensor& sample_weight);

struct Verdict {
  bool label;
  bool predicted;
};
inline constexpr Verdict kTruePositive{.label = true, .predicted = true};
inline constexpr Verdict kFalsePositive{.label = false, .predicted = true};

/// The weight of the decisions with that verdict: of shape (thresholds), or (labels, thresholds).
Tensor count_verdict(const Decisions& decisions, Verdict verdict,
                     const std::vector<double>& thresholds, bool by_label = false);

}  // namespace lockstep
