#pragma once

#include "lockstep/metrics.h"
#include "nn/losses/loss.h"

namespace lockstep {

/// Ends the name of the variable that holds a formula's origin.
inline constexpr const char* kMetricOrigin = " origin";

/// The weighted mean of a function, without the masked positions.
MetricFormula mean_of(const PerExample& function);

/// Binary, sparse or categorical accuracy, as the shapes suggest.
Tensor accuracy_by_shape(const Tensor& y_true, const Tensor& y_pred);

/// Whether Keras has a metric of this name, such as "precision", and no function for it.
bool is_only_a_metric_class(const std::string& name);
/// Whether a metric is "accuracy" or "acc" by name.
bool picks_accuracy_by_shape(const Config& description);

/// Makes the step fail on a prediction outside 0 to 1 that no mask hides. `cure` ends the message.
void expect_probabilities(const Tensor& y_pred, const std::vector<Tensor>& masks,
                          std::string_view metric, std::string_view cure);

void metric_name_field(Fields& field, std::string& name);

/// A metric of Keras's. `formula` is a MetricFormula, or a function to take the mean of.
template <class Options, class Formula>
Metric built_in_metric(const std::string& class_name, Options options, const Formula& formula) {
  if (options.name.empty()) options.name = snake_case(class_name);
  return {options.name, formula, describe_object("keras.metrics", class_name, options)};
}

}  // namespace lockstep
