#pragma once

#include <memory>
#include <optional>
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
  /// Optional, for a result that stays the same when targets and predictions move alike. What it
  /// gives while the first total is still 0 is subtracted from both, so that a large mean does not
  /// use up the totals' digits.
  std::function<Tensor(const Tensor& y_true, const Tensor& y_pred, const Tensor& sample_weight)>
      origin{};
};

/// A handle to a metric: copies share its totals. `fit` and `evaluate` reset every metric that
/// their step updates, when they start an epoch.
class Metric {
 public:
  /// By a Keras name, such as "accuracy" or "mae". The name of a loss gives its mean.
  Metric(const std::string& name) : Metric(from_config(name)) {}
  Metric(const char* name) : Metric(from_config(name)) {}
  /// The weighted mean of a loss.
  Metric(const Loss& loss);
  /// The weighted mean of a function of your own. Without a description no file can hold it, and
  /// saving warns.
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
  /// Unknown for a metric of your own.
  std::optional<bool> higher_is_better() const;
  /// The same metric, with totals of its own.
  Metric fresh() const;

 private:
  struct State;

  Metric renamed(std::string name, Config description) const;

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

struct TopKOptions {
  int k = 5;
  std::string name{};
  void fields(Fields& field);
};
struct TopKCategoricalAccuracy : Metric {
  using Options = TopKOptions;
  explicit TopKCategoricalAccuracy(const Options& options = {});
};
struct SparseTopKCategoricalAccuracy : Metric {
  using Options = TopKOptions;
  explicit SparseTopKCategoricalAccuracy(const Options& options = {});
};

struct ThresholdOptions {
  /// A prediction above a threshold is positive. By default, 0.5; for logits, give 0. Several give
  /// a result each.
  std::vector<double> thresholds{};
  std::string name{};
  void fields(Fields& field);
};
struct TruePositives : Metric {
  using Options = ThresholdOptions;
  explicit TruePositives(const Options& options = {});
};
struct TrueNegatives : Metric {
  using Options = ThresholdOptions;
  explicit TrueNegatives(const Options& options = {});
};
struct FalsePositives : Metric {
  using Options = ThresholdOptions;
  explicit FalsePositives(const Options& options = {});
};
struct FalseNegatives : Metric {
  using Options = ThresholdOptions;
  explicit FalseNegatives(const Options& options = {});
};

struct PrecisionOptions {
  /// By default, 0.5; with `top_k`, none.
  std::vector<double> thresholds{};
  /// Only so many of an example's highest predictions can be positive.
  std::optional<int> top_k{};
  /// Counts this class alone.
  std::optional<int> class_id{};
  std::string name{};
  void fields(Fields& field);
};
struct Precision : Metric {
  using Options = PrecisionOptions;
  explicit Precision(const Options& options = {});
};
struct Recall : Metric {
  using Options = PrecisionOptions;
  explicit Recall(const Options& options = {});
};

struct AUCOptions {
  int num_thresholds = 200;
  std::string curve = "ROC";                       ///< Or "PR".
  std::string summation_method = "interpolation";  ///< Or "minoring", or "majoring".
  /// In place of evenly spaced ones.
  std::vector<double> thresholds{};
  /// The mean of an area for each label, rather than one area for all.
  bool multi_label = false;
  std::vector<double> label_weights{};
  bool from_logits = false;
  std::string name{};
  void fields(Fields& field);
};
struct AUC : Metric {
  using Options = AUCOptions;
  explicit AUC(const Options& options = {});
};

struct F1ScoreOptions {
  /// "micro", "macro" or "weighted". Without it, a score for each class.
  std::optional<std::string> average{};
  /// Without it, the highest prediction of each example is positive.
  std::optional<double> threshold{};
  std::string name{};
  void fields(Fields& field);
};
struct F1Score : Metric {
  using Options = F1ScoreOptions;
  explicit F1Score(const Options& options = {});
};

struct FBetaScoreOptions {
  std::optional<std::string> average{};
  double beta = 1;
  std::optional<double> threshold{};
  std::string name = "fbeta_score";
  void fields(Fields& field);
};
struct FBetaScore : Metric {
  using Options = FBetaScoreOptions;
  explicit FBetaScore(const Options& options = {});
};

struct IoUOptions {
  int num_classes = 0;
  /// The result is the mean over those of these classes that occur.
  std::vector<int> target_class_ids{};
  std::optional<int> ignore_class{};
  /// Whether they are class numbers, rather than a score for each class along `axis`.
  bool sparse_y_true = true;
  bool sparse_y_pred = true;
  int axis = -1;
  std::string name{};
  void fields(Fields& field);
};
/// Intersection over union. Positions whose label or prediction is no class are left out.
struct IoU : Metric {
  using Options = IoUOptions;
  explicit IoU(const Options& options);
};

struct MeanIoUOptions {
  int num_classes = 0;
  std::optional<int> ignore_class{};
  bool sparse_y_true = true;
  bool sparse_y_pred = true;
  int axis = -1;
  std::string name{};
  void fields(Fields& field);
};
struct MeanIoU : Metric {
  using Options = MeanIoUOptions;
  explicit MeanIoU(const Options& options);
};

struct OneHotIoUOptions {
  int num_classes = 0;
  std::vector<int> target_class_ids{};
  std::optional<int> ignore_class{};
  bool sparse_y_pred = false;
  int axis = -1;
  std::string name{};
  void fields(Fields& field);
};
struct OneHotIoU : Metric {
  using Options = OneHotIoUOptions;
  explicit OneHotIoU(const Options& options);
};

struct OneHotMeanIoUOptions {
  int num_classes = 0;
  std::optional<int> ignore_class{};
  bool sparse_y_pred = false;
  int axis = -1;
  std::string name{};
  void fields(Fields& field);
};
struct OneHotMeanIoU : Metric {
  using Options = OneHotMeanIoUOptions;
  explicit OneHotMeanIoU(const Options& options);
};

struct BinaryIoUOptions {
  std::vector<int> target_class_ids = {0, 1};
  /// A prediction of at least this is class 1.
  double threshold = 0.5;
  std::string name{};
  void fields(Fields& field);
};
struct BinaryIoU : Metric {
  using Options = BinaryIoUOptions;
  explicit BinaryIoU(const Options& options = {});
};

struct RootMeanSquaredError : Metric {
  using Options = MetricOptions;
  explicit RootMeanSquaredError(const Options& options = {});
};

struct R2ScoreOptions {
  /// Or "variance_weighted_average". Without it, a score for each output.
  std::optional<std::string> class_aggregation = "uniform_average";
  /// If positive, the score is adjusted for so many predictors.
  int num_regressors = 0;
  std::string name{};
  void fields(Fields& field);
};
struct R2Score : Metric {
  using Options = R2ScoreOptions;
  explicit R2Score(const Options& options = {});
};

}  // namespace lockstep
