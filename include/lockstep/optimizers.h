#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/functions.h"
#include "lockstep/variable.h"

namespace lockstep {

/// A number, or a schedule: a traced function of the number of updates so far.
class LearningRate {
 public:
  using Schedule = Described<Tensor, const Tensor&>;

  LearningRate(double value) : value_(value) {}
  /// The schedule's argument is a float32 scalar.
  explicit LearningRate(Schedule schedule) : schedule_(std::move(schedule)) {}
  static LearningRate from_config(const Config& config);

  Config to_config() const { return schedule_ ? schedule_.to_config() : Config(value_); }
  double value() const { return value_; }
  const Schedule& schedule() const { return schedule_; }

 private:
  double value_ = 0;
  Schedule schedule_;
};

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

  double learning_rate() const;
  /// The next step uses it, and nothing recompiles. Throws if the rate is a schedule.
  void set_learning_rate(double rate) const;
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

}  // namespace lockstep
