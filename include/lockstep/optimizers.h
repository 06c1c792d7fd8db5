#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/optimizers/schedules.h"
#include "lockstep/variable.h"

namespace lockstep {

/// A handle to an optimizer: copies share its state.
class Optimizer {
 public:
  struct State;

  /// By a Keras name, such as "adam".
  Optimizer(const std::string& name) : Optimizer(from_config(name)) {}
  Optimizer(const char* name) : Optimizer(from_config(name)) {}
  static Optimizer from_config(const Config& config);

  /// Inside a traced step. The gradients are those of the whole batch, so clipping sees the same
  /// values on any number of replicas.
  void apply(const std::vector<Gradient>& gradients) const;

  /// Keeps `weight_decay` away from these weights. Throws once a step has used the optimizer.
  void exclude_from_weight_decay(const std::vector<Variable>& weights) const;
  bool is_excluded_from_weight_decay(const Variable& weight) const;

  double learning_rate() const;
  /// The next step uses it, and nothing recompiles. Throws if the rate is a schedule.
  void set_learning_rate(double rate) const;
  /// A copy, state included, to compile the model with. Its rate rises to `rate` over its next
  /// `warmup_steps` steps, as a schedule that Keras loads; without them it is fixed.
  Optimizer with_learning_rate(double rate, std::int64_t warmup_steps = 0) const;
  /// The updates so far.
  std::int64_t iterations() const;
  /// Its state for training `weights`, in the order of a Keras file.
  std::vector<Variable> variables(const std::vector<Variable>& weights) const;
  /// With `use_ema`, sets the weights to their moving averages. `fit` does this when it ends.
  void finalize(const std::vector<Variable>& weights) const;
  Config to_config() const;

 protected:
  explicit Optimizer(std::shared_ptr<State> state) : state_(std::move(state)) {}

 private:
  std::shared_ptr<State> state_;
};

// The options that every optimizer has, after its own. A macro, since designated initializers
// cannot name the members of a base class.
#define LOCKSTEP_COMMON_OPTIMIZER_OPTIONS           \
  std::optional<double> clipnorm{};                 \
  std::optional<double> clipvalue{};                \
  std::optional<double> global_clipnorm{};          \
  bool use_ema = false;                             \
  double ema_momentum = 0.99;                       \
  std::optional<int> ema_overwrite_frequency{};     \
  std::optional<int> gradient_accumulation_steps{}; \
  void fields(Fields& field)

struct SGDOptions {
  LearningRate learning_rate = 0.01;
  double momentum = 0;
  bool nesterov = false;
  std::optional<double> weight_decay{};
  LOCKSTEP_COMMON_OPTIMIZER_OPTIONS;
};
struct SGD : Optimizer {
  using Options = SGDOptions;
  explicit SGD(const Options& options = {});
};

struct RMSpropOptions {
  LearningRate learning_rate = 0.001;
  double rho = 0.9;
  double momentum = 0;
  double epsilon = 1e-7;
  bool centered = false;
  std::optional<double> weight_decay{};
  LOCKSTEP_COMMON_OPTIMIZER_OPTIONS;
};
struct RMSprop : Optimizer {
  using Options = RMSpropOptions;
  explicit RMSprop(const Options& options = {});
};

struct AdamOptions {
  LearningRate learning_rate = 0.001;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;
  bool amsgrad = false;
  std::optional<double> weight_decay{};
  LOCKSTEP_COMMON_OPTIMIZER_OPTIONS;
};
struct Adam : Optimizer {
  using Options = AdamOptions;
  explicit Adam(const Options& options = {});
};

struct AdamWOptions {
  LearningRate learning_rate = 0.001;
  double weight_decay = 0.004;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;
  bool amsgrad = false;
  LOCKSTEP_COMMON_OPTIMIZER_OPTIONS;
};
struct AdamW : Optimizer {
  using Options = AdamWOptions;
  explicit AdamW(const Options& options = {});
};

struct MomentOptions {
  LearningRate learning_rate = 0.001;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;
  std::optional<double> weight_decay{};
  LOCKSTEP_COMMON_OPTIMIZER_OPTIONS;
};
struct Adamax : Optimizer {
  using Options = MomentOptions;
  explicit Adamax(const Options& options = {});
};
struct Nadam : Optimizer {
  using Options = MomentOptions;
  explicit Nadam(const Options& options = {});
};
struct Lamb : Optimizer {
  using Options = MomentOptions;
  explicit Lamb(const Options& options = {});
};

struct AdagradOptions {
  LearningRate learning_rate = 0.001;
  double initial_accumulator_value = 0.1;
  double epsilon = 1e-7;
  std::optional<double> weight_decay{};
  LOCKSTEP_COMMON_OPTIMIZER_OPTIONS;
};
struct Adagrad : Optimizer {
  using Options = AdagradOptions;
  explicit Adagrad(const Options& options = {});
};

struct AdadeltaOptions {
  LearningRate learning_rate = 0.001;
  double rho = 0.95;
  double epsilon = 1e-7;
  std::optional<double> weight_decay{};
  LOCKSTEP_COMMON_OPTIMIZER_OPTIONS;
};
struct Adadelta : Optimizer {
  using Options = AdadeltaOptions;
  explicit Adadelta(const Options& options = {});
};

struct AdafactorOptions {
  LearningRate learning_rate = 0.001;
  double beta_2_decay = -0.8;
  double epsilon_1 = 1e-30;
  double epsilon_2 = 1e-3;
  double clip_threshold = 1;
  /// As in Keras it changes nothing: the rate is at most 1 / sqrt(step) either way.
  bool relative_step = true;
  std::optional<double> weight_decay{};
  LOCKSTEP_COMMON_OPTIMIZER_OPTIONS;
};
struct Adafactor : Optimizer {
  using Options = AdafactorOptions;
  explicit Adafactor(const Options& options = {});
};

struct LionOptions {
  LearningRate learning_rate = 0.001;
  double beta_1 = 0.9;
  double beta_2 = 0.99;
  std::optional<double> weight_decay{};
  LOCKSTEP_COMMON_OPTIMIZER_OPTIONS;
};
struct Lion : Optimizer {
  using Options = LionOptions;
  explicit Lion(const Options& options = {});
};

}  // namespace lockstep
