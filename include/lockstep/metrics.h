#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lockstep/losses.h"

namespace lockstep {

/// A metric as running totals. They add up over batches and over replicas alike.
struct MetricFormula {
  /// What one batch adds to each total. `sample_weight` may be undefined.
  std::function<std::vector<Tensor>(const Tensor& y_true, const Tensor& y_pred,
                                    const Tensor& sample_weight)>
      totals{};
  std::function<Tensor(const std::vector<Tensor>& totals)> result{};
};

/// A handle to a metric: copies share its totals. `fit` and `evaluate` reset every metric that
/// their step updates, when they start an epoch.
class Metric {
 public:
  /// By a Keras name, such as "accuracy" or "mae". The name of a loss gives its mean.
  Metric(const std::string& name) : Metric(from_config(name)) {}
  Metric(const char* name) : Metric(from_config(name)) {}
  /// The weighted mean of a function of your own. Without a description, a saved model leaves it
  /// out.
  Metric(std::string name, const PerExample& function, Config description = {});
  Metric(std::string name, MetricFormula formula, Config description = {});
  static Metric from_config(const Config& config);

  // Inside a traced step.
  void update_state(const Tensor& y_true, const Tensor& y_pred,
                    const Tensors& sample_weight = {}) const;
  /// Needs an update before it, in this step or an earlier one.
  Tensor result() const;

  /// On the host, between steps.
  void reset_state() const;

  const std::string& name() const;
  const Config& to_config() const;
  /// The same metric, with totals of its own.
  Metric fresh() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

struct MetricOptions {
  /// By default, Keras's name for the metric.
  std::string name{};
  void fields(Fields& field);
};

/// The weighted mean of whatever values it is given.
struct Mean : Metric {
  using Options = MetricOptions;
  explicit Mean(const Options& options = {});
  void update_state(const Tensor& values, const Tensors& sample_weight = {}) const;
};

struct BinaryAccuracyOptions {
  double threshold = 0.5;
  std::string name{};
  void fields(Fields& field);
};
struct BinaryAccuracy : Metric {
  using Options = BinaryAccuracyOptions;
  explicit BinaryAccuracy(const Options& options = {});
};
struct CategoricalAccuracy : Metric {
  using Options = MetricOptions;
  explicit CategoricalAccuracy(const Options& options = {});
};
struct SparseCategoricalAccuracy : Metric {
  using Options = MetricOptions;
  explicit SparseCategoricalAccuracy(const Options& options = {});
};
/// How often predictions equal labels. The name "accuracy" instead picks one of the three above, by
/// the shapes of its inputs.
struct Accuracy : Metric {
  using Options = MetricOptions;
  explicit Accuracy(const Options& options = {});
};

}  // namespace lockstep
