#pragma once

#include "lockstep/tune.h"
#include "train/tuner/sample.h"
#include "train/tuner/sandbox.h"

// The measurements. tune.cpp turns them into advice.
namespace lockstep::tuner {

/// In proportion to the time to a given loss, since the steps go as 1 + noise scale / batch.
inline double relative_time(const Tuning::Speed& speed, double noise_scale) {
  return (1 + noise_scale / static_cast<double>(speed.batch_size)) * speed.seconds_per_step;
}

struct Throughput {
  /// By rising batch size. There is at least one.
  std::vector<Tuning::Speed> speeds;
  /// For each, the steps in a call that the engine would choose.
  std::vector<int> default_steps;
  /// What a call to the device costs, beside its steps. Unknown where even the smallest is slow.
  std::optional<double> call_seconds;
};

Throughput measure_throughput(Sandbox& sandbox, const Sample& sample, const TuneOptions& options,
                              std::vector<std::string>& caveats);

/// Training on batches of one size.
class Pilot {
 public:
  Pilot(Sandbox& sandbox, const Sample& sample, int64_t batch_size);

  Sandbox& sandbox() const { return sandbox_; }
  /// Goes back to the model's own state and to the first batch.
  void restart();
  /// Returns the batch's loss before the update, or nothing if the step logs none.
  std::optional<double> step(double rate);

 private:
  Sandbox& sandbox_;
  const Sample& sample_;
  int64_t batch_size_;
  CompiledStep step_;
  Dataset::Iterator batches_;
};

struct RangeTest {
  std::vector<Tuning::RateLoss> curve;
  /// The mean and the standard deviation of the batches' losses while the rate is too low to act.
  double start_loss = 0;
  double spread = 0;
  /// Where the loss was lowest, if it fell by more than chance.
  std::optional<double> lowest_at;
};

RangeTest run_range_test(Pilot& pilot, int steps);

struct Trials {
  /// By rising rate.
  std::vector<Tuning::RateLoss> losses;
  /// Between the trials, where the losses suggest it.
  double best_rate = 0;
  /// Whether the best trial ended below the loss at the start by more than chance.
  bool has_learned = false;
  /// Whether trials on both sides of the best did worse.
  bool is_bracketed = false;
};

int warmup_of_trial(int steps);
/// Searches outwards from `first_rate`, and leaves the model as the best trial ended.
Trials run_trials(Pilot& pilot, const RangeTest& range, double first_rate, int steps);

/// Estimates the simple noise scale of McCandlish et al. (2018): the summed variances of one row's
/// gradient, over the squared length of the mean gradient.
class NoiseMeter {
 public:
  struct Reading {
    double variance = 0;
    double squared_mean = 0;
    int64_t rows = 0;

    /// Nothing, if the mean gradient was lost in the noise.
    std::optional<double> scale() const;
  };

  NoiseMeter(Sandbox& sandbox, const Sample& sample, int64_t batch_size);

  /// At the present weights, from so many batches, which must be at least two.
  Reading read(int batches);

 private:
  Logs trace(const Batch& batch);

  Sandbox& sandbox_;
  const Sample& sample_;
  int64_t batch_size_;
  int64_t readings_ = 0;
  std::vector<Variable> sums_;
  CompiledStep step_;
};

}  // namespace lockstep::tuner
