#pragma once

#include <optional>
#include <type_traits>
#include <vector>

#include "lockstep/functions.h"

// Learning rates. A schedule is part of the traced step, so the device computes it.
namespace lockstep {

/// A number, or a schedule: a traced function of the number of steps so far.
class LearningRate {
 public:
  using Schedule = Described<Tensor, const Tensor&>;

  LearningRate(double value) : value_(value) {}
  /// The schedule's argument is a float32 scalar.
  explicit LearningRate(Schedule schedule) : schedule_(std::move(schedule)) {}
  /// A schedule of your own. A saved model then leaves its training settings out.
  explicit LearningRate(Schedule::Function schedule);
  static LearningRate from_config(const Config& config);

  Config to_config() const { return schedule_ ? schedule_.to_config() : Config(value_); }
  double value() const { return value_; }
  const Schedule& schedule() const { return schedule_; }

 private:
  double value_ = 0;
  Schedule schedule_;
};

/// A number of steps. As in Keras, it need not be whole.
struct StepCount {
  template <class T>
  requires std::is_arithmetic_v<T> StepCount(T steps) : value(static_cast<double>(steps)) {}
  static StepCount from_config(const Config& config) { return config.number(); }
  Config to_config() const;

  double value;
};

struct DecayOptions {
  double initial_learning_rate = 0;
  StepCount decay_steps = 0;
  double decay_rate = 1;
  /// Whether only whole periods of `decay_steps` count.
  bool staircase = false;
  void fields(Fields& field);
};
/// Multiplies the rate by `decay_rate` in each period.
struct ExponentialDecay : LearningRate {
  using Options = DecayOptions;
  explicit ExponentialDecay(const Options& options);
};
/// Divides the rate by 1 + `decay_rate` * periods.
struct InverseTimeDecay : LearningRate {
  using Options = DecayOptions;
  explicit InverseTimeDecay(const Options& options);
};

struct PiecewiseConstantDecayOptions {
  /// The last step, counted from 0, of each value but the last.
  std::vector<StepCount> boundaries{};
  std::vector<double> values{};
  void fields(Fields& field);
};
struct PiecewiseConstantDecay : LearningRate {
  using Options = PiecewiseConstantDecayOptions;
  explicit PiecewiseConstantDecay(const Options& options);
};

struct PolynomialDecayOptions {
  double initial_learning_rate = 0;
  StepCount decay_steps = 0;
  double end_learning_rate = 1e-4;
  double power = 1;
  bool cycle = false;
  void fields(Fields& field);
};
struct PolynomialDecay : LearningRate {
  using Options = PolynomialDecayOptions;
  explicit PolynomialDecay(const Options& options);
};

struct CosineDecayOptions {
  double initial_learning_rate = 0;
  StepCount decay_steps = 0;
  /// The share of the rate that is left at the end.
  double alpha = 0;
  /// If set, the rate first moves here in a straight line, and the decay starts after that.
  std::optional<double> warmup_target{};
  StepCount warmup_steps = 0;
  void fields(Fields& field);
};
struct CosineDecay : LearningRate {
  using Options = CosineDecayOptions;
  explicit CosineDecay(const Options& options);
};

struct CosineDecayRestartsOptions {
  double initial_learning_rate = 0;
  StepCount first_decay_steps = 0;
  /// Each restart multiplies the length by `t_mul`, and the height by `m_mul`.
  double t_mul = 2;
  double m_mul = 1;
  double alpha = 0;
  void fields(Fields& field);
};
struct CosineDecayRestarts : LearningRate {
  using Options = CosineDecayRestartsOptions;
  explicit CosineDecayRestarts(const Options& options);
};

}  // namespace lockstep
