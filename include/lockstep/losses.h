#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/functions.h"

namespace lockstep {

/// Gives a value for each example, or for each of its time steps.
using PerExample = std::function<Tensor(const Tensor& y_true, const Tensor& y_pred)>;

/// Its reduction is one of Keras's: "sum_over_batch_size" (or "mean"), "mean_with_sample_weight",
/// "sum" or "none". Means are over the whole batch, however many replicas share it.
class Loss {
 public:
  /// No loss, for an output that is not trained.
  Loss() = default;
  /// By a Keras name, such as "mse".
  Loss(const std::string& name) : Loss(from_config(name)) {}
  Loss(const char* name) : Loss(from_config(name)) {}
  /// A loss of your own. Without a description no file can hold it: saving warns, and the loaded
  /// model trains only once it is compiled with a loss again.
  explicit Loss(PerExample function, std::string reduction = "sum_over_batch_size",
                Config description = {});
  static Loss from_config(const Config& config);

  explicit operator bool() const { return function_ != nullptr; }
  /// Weighs, masks and reduces, in float32.
  Tensor operator()(const Tensor& y_true, const Tensor& y_pred,
                    const Tensors& sample_weight = {}) const;
  Tensor per_example(const Tensor& y_true, const Tensor& y_pred) const;
  const Config& to_config() const { return description_; }

 private:
  PerExample function_;
  std::string reduction_;
  Config description_;
};

struct LossOptions {
  std::string reduction = "sum_over_batch_size";
  void fields(Fields& field);
};
struct MeanSquaredError : Loss {
  using Options = LossOptions;
  explicit MeanSquaredError(const Options& options = {});
};
struct MeanAbsoluteError : Loss {
  using Options = LossOptions;
  explicit MeanAbsoluteError(const Options& options = {});
};
struct MeanAbsolutePercentageError : Loss {
  using Options = LossOptions;
  explicit MeanAbsolutePercentageError(const Options& options = {});
};
struct MeanSquaredLogarithmicError : Loss {
  using Options = LossOptions;
  explicit MeanSquaredLogarithmicError(const Options& options = {});
};
struct LogCosh : Loss {
  using Options = LossOptions;
  explicit LogCosh(const Options& options = {});
};
struct Poisson : Loss {
  using Options = LossOptions;
  explicit Poisson(const Options& options = {});
};
struct KLDivergence : Loss {
  using Options = LossOptions;
  explicit KLDivergence(const Options& options = {});
};
/// For targets of -1 and 1, or of 0 and 1.
struct Hinge : Loss {
  using Options = LossOptions;
  explicit Hinge(const Options& options = {});
};
struct SquaredHinge : Loss {
  using Options = LossOptions;
  explicit SquaredHinge(const Options& options = {});
};
struct CategoricalHinge : Loss {
  using Options = LossOptions;
  explicit CategoricalHinge(const Options& options = {});
};

struct HuberOptions {
  double delta = 1;
  std::string reduction = "sum_over_batch_size";
  void fields(Fields& field);
};
struct Huber : Loss {
  using Options = HuberOptions;
  explicit Huber(const Options& options = {});
};

struct CosineSimilarityOptions {
  int axis = -1;
  std::string reduction = "sum_over_batch_size";
  void fields(Fields& field);
};
/// The negative of the cosine. The metric "cosine_similarity" is the cosine itself.
struct CosineSimilarity : Loss {
  using Options = CosineSimilarityOptions;
  explicit CosineSimilarity(const Options& options = {});
};

struct CrossentropyOptions {
  bool from_logits = false;
  double label_smoothing = 0;
  int axis = -1;
  std::string reduction = "sum_over_batch_size";
  void fields(Fields& field);
};
struct BinaryCrossentropy : Loss {
  using Options = CrossentropyOptions;
  explicit BinaryCrossentropy(const Options& options = {});
};
struct CategoricalCrossentropy : Loss {
  using Options = CrossentropyOptions;
  explicit CategoricalCrossentropy(const Options& options = {});
};

struct SparseCategoricalCrossentropyOptions {
  bool from_logits = false;
  std::optional<int> ignore_class{};
  int axis = -1;
  std::string reduction = "sum_over_batch_size";
  double label_smoothing = 0;
  void fields(Fields& field);
};
struct SparseCategoricalCrossentropy : Loss {
  using Options = SparseCategoricalCrossentropyOptions;
  explicit SparseCategoricalCrossentropy(const Options& options = {});
};

struct BinaryFocalCrossentropyOptions {
  bool apply_class_balancing = false;
  double alpha = 0.25;
  double gamma = 2;
  bool from_logits = false;
  double label_smoothing = 0;
  int axis = -1;
  std::string reduction = "sum_over_batch_size";
  void fields(Fields& field);
};
struct BinaryFocalCrossentropy : Loss {
  using Options = BinaryFocalCrossentropyOptions;
  explicit BinaryFocalCrossentropy(const Options& options = {});
};

struct CategoricalFocalCrossentropyOptions {
  /// One weight for all classes, or one for each.
  std::vector<double> alpha = {0.25};
  double gamma = 2;
  bool from_logits = false;
  double label_smoothing = 0;
  int axis = -1;
  std::string reduction = "sum_over_batch_size";
  void fields(Fields& field);
};
struct CategoricalFocalCrossentropy : Loss {
  using Options = CategoricalFocalCrossentropyOptions;
  explicit CategoricalFocalCrossentropy(const Options& options = {});
};

struct DiceOptions {
  /// The axes that are summed over. By default all, the batch included.
  std::optional<Axes> axis{};
  std::string reduction = "sum_over_batch_size";
  void fields(Fields& field);
};
struct Dice : Loss {
  using Options = DiceOptions;
  explicit Dice(const Options& options = {});
};

struct TverskyOptions {
  /// The weights of false positives and of false negatives.
  double alpha = 0.5;
  double beta = 0.5;
  std::optional<Axes> axis{};
  std::string reduction = "sum_over_batch_size";
  void fields(Fields& field);
};
struct Tversky : Loss {
  using Options = TverskyOptions;
  explicit Tversky(const Options& options = {});
};

}  // namespace lockstep
