#include <cmath>
#include <iostream>

#include "core/fail.h"
#include "train/tuner/experiments.h"
#include "train/tuner/stopwatch.h"

namespace lockstep {
namespace tuner {
namespace {

/// Stands in until the noise scale is measured, and where it cannot be.
constexpr double kAssumedNoiseScale = 256;
/// Short runs favour higher rates than long ones do, so the advice is this share of their best.
constexpr double kCaution = 0.5;
constexpr int kShortestTrial = 10;
/// The steps of all experiments together, in trials.
constexpr int kTrialsInAll = 8;

void check_tune_options(const TuneOptions& options) {
  for (const int64_t size : options.batch_sizes)
    require(size > 0, "batch_sizes must be positive, got {}", size);
  require(options.max_memory_bytes.value_or(1) > 0, "max_memory_bytes must be positive, got {}",
          options.max_memory_bytes.value_or(0));
  require(options.trial_steps >= kShortestTrial, "trial_steps must be at least {}, got {}",
          kShortestTrial, options.trial_steps);
  require(options.max_seconds > 0, "max_seconds must be positive, got {}", options.max_seconds);
}

/// More digits would claim a precision that the trials lack.
double to_two_digits(double value) { return Config::parse(text("{:.1e}", value)).number(); }

bool sums_its_loss(const Model& model) {
  return std::ranges::any_of(model.compile_options().loss, [](const Loss& loss) {
    const Config& reduction = loss.to_config()["config"]["reduction"];
    return reduction == Config("sum") || reduction == Config("none");
  });
}

/// One call of `tune`.
class Advisor {
 public:
  Advisor(Model& model, const Data& data, const TuneOptions& options)
      : model_(model),
        options_(options),
        stopwatch_(model),
        sandbox_(model, options.between_steps),
        sample_(model, data, tuning_.caveats) {}

  Tuning run() {
    announce("Timing batch sizes");
    throughput_ = measure_throughput(sandbox_, sample_, options_, tuning_.caveats);
    tuning_.speeds = throughput_.speeds;
    if (const auto& optimizer = model_.compile_options().optimizer) {
      sandbox_.rewind();
      tuning_.learning_rate = optimizer->learning_rate();
    }
    if (sandbox_.uses_optimizer()) {
      experiment();
    } else {
      tuning_.caveats.emplace_back(
          "The training step applies no gradient with the compiled optimizer, so neither the noise "
          "scale nor the learning rate was measured.");
    }
    advise_batch();
    advise_rate();
    advise_steps_per_execution();
    tuning_.seconds = stopwatch_.seconds();
    return tuning_;
  }

 private:
  void announce(const std::string& stage) const {
    if (options_.verbose > 0 && model_.compile_options().strategy.is_chief())
      std::cerr << stage << '\n';
  }

  /// The batches that the optimizer adds up for one update.
  int64_t batches_per_update() const {
    if (!sandbox_.uses_optimizer()) return 1;
    const Config count = model_.optimizer().to_config()["config"]["gradient_accumulation_steps"];
    return count.is_null() ? 1 : count.integer();
  }

  size_t fastest_size(double noise_scale) const {
    const double noise = noise_scale / static_cast<double>(batches_per_update());
    const auto time_of = [&](const Tuning::Speed& speed) { return relative_time(speed, noise); };
    return std::ranges::min_element(tuning_.speeds, {}, time_of) - tuning_.speeds.begin();
  }

  double affordable_steps(const Tuning::Speed& speed) const {
    return options_.max_seconds / kTrialsInAll / speed.seconds_per_step;
  }

  /// Trials on tiny batches would see too few rows to say much about a whole run.
  const Tuning::Speed& speed_for_trials() const {
    constexpr int64_t kEnoughRows = 64;
    auto speed = tuning_.speeds.begin() + static_cast<int>(fastest_size(kAssumedNoiseScale));
    while (speed + 1 != tuning_.speeds.end() && speed[1].batch_size <= kEnoughRows &&
           affordable_steps(speed[1]) >= options_.trial_steps)
      ++speed;
    return *speed;
  }

  void experiment() {
    const Tuning::Speed& speed = speed_for_trials();
    tuning_.trial_batch_size = speed.batch_size;
    steps_ = static_cast<int>(
        std::clamp<double>(affordable_steps(speed), kShortestTrial, options_.trial_steps));
    if (steps_ < options_.trial_steps) {
      tuning_.caveats.push_back(
          text("To end in about {:g} seconds, trials had {} steps instead of {}, so the learning "
               "rate is less certain.",
               options_.max_seconds, steps_, options_.trial_steps));
    }
    if (sample_.rows() < steps_ * speed.batch_size / 2) {
      tuning_.caveats.push_back(
          text("The trials saw each of {} rows several times, so the advice is for fitting them. "
               "Watch a validation loss.",
               sample_.rows()));
    }
    Pilot pilot(sandbox_, sample_, speed.batch_size);
    NoiseMeter meter(sandbox_, sample_, speed.batch_size);
    if (noise_batches() >= 2) tuning_.initial_noise_scale = meter.read(noise_batches()).scale();
    const std::optional<double> loss = pilot.step(0);
    if (loss && !std::isfinite(*loss)) {
      tuning_.caveats.push_back(
          text("The loss is {} before any training, so neither the noise scale nor the learning "
               "rate was measured. Look for NaN or inf in the data.",
               std::isnan(*loss) ? "NaN" : "inf"));
      return;
    }
    if (loss) {
      search_rates(pilot);
    } else {
      tuning_.caveats.emplace_back(
          "The training step logs nothing named \"loss\", so learning rates could not be "
          "compared.");
    }
    measure_noise(pilot, meter);
  }

  void search_rates(Pilot& pilot) {
    announce(text("Testing learning rates with a batch of {}", tuning_.trial_batch_size));
    const RangeTest range = run_range_test(pilot, steps_);
    tuning_.range_test = range.curve;
    // The loss lags behind the rate, so its lowest point is already near the edge of stability.
    constexpr double kMargin = 4;
    constexpr double kUsualRate = 1e-3;
    const double own = tuning_.learning_rate > 0 ? tuning_.learning_rate : kUsualRate;
    const Trials trials =
        run_trials(pilot, range, range.lowest_at ? *range.lowest_at / kMargin : own, steps_);
    tuning_.trials = trials.losses;
    if (!trials.has_learned) {
      tuning_.caveats.push_back(text(
          "In {} steps, no learning rate lowered the loss by more than chance. Try longer trials.",
          steps_));
      pilot.restart();
      tuning_.learning_rate = to_two_digits(std::min(trials.best_rate, own));
      return;
    }
    trial_rate_ = trials.best_rate * kCaution;
    if (!trials.is_bracketed)
      tuning_.caveats.emplace_back(
          "The best trial was the last in its direction, so a better rate may lie beyond it.");
  }

  int distinct_batches() const {
    return static_cast<int>(
        std::min<int64_t>(sample_.rows() / tuning_.trial_batch_size, INT32_MAX));
  }
  int noise_batches() const { return std::min(std::max(steps_ / 8, 4), distinct_batches()); }

  /// Training shakes the weights, and the gradient that pulls them back is an echo of the noise,
  /// not progress. So the rate falls to 0 before the reading.
  void measure_noise(Pilot& pilot, NoiseMeter& meter) {
    if (noise_batches() < 2) {
      tuning_.caveats.push_back(
          text("The noise scale needs two batches of {}, but there are only {} rows.",
               tuning_.trial_batch_size, sample_.rows()));
      return;
    }
    announce("Measuring the gradient noise scale");
    const int steps = steps_ / 2;
    for (int left = steps; left > 0; --left) {
      const double rate = trial_rate_.value_or(tuning_.learning_rate) * left / steps;
      if (std::isfinite(pilot.step(rate).value_or(0))) continue;
      tuning_.caveats.emplace_back("Training diverged before the noise scale could be measured.");
      return;
    }
    const NoiseMeter::Reading total = meter.read(std::min(steps, distinct_batches()));
    tuning_.noise_scale = total.scale();
    if (tuning_.noise_scale) return;
    if (total.variance > 0 && std::isfinite(total.variance)) {
      noise_bound_ = static_cast<double>(total.rows);
      tuning_.caveats.push_back(
          text("The mean gradient was lost in the noise of {} rows, so the noise scale is at least "
               "about that.",
               total.rows));
    } else {
      tuning_.caveats.emplace_back(
          "The gradients were zero or not finite, so they have no noise scale.");
    }
  }

  double noise_scale() const { return tuning_.noise_scale.value_or(noise_bound_); }

  void advise_batch() {
    const Tuning::Speed& chosen = tuning_.speeds[fastest_size(noise_scale())];
    tuning_.batch_size = chosen.batch_size;
    const double peak =
        std::ranges::max(tuning_.speeds, {}, &Tuning::Speed::rows_per_second).rows_per_second;
    const auto update = static_cast<double>(chosen.batch_size * batches_per_update());
    const int replicas = model_.compile_options().strategy.replicas();
    const double noise = noise_scale();
    tuning_.reasons.push_back(text(
        "A batch of {}{} should reach a given loss soonest. It runs at {:.0f}% of the best "
        "throughput, and at the {} noise scale of {:.0f}, its rows teach {:.0f}% as much as those "
        "of a tiny batch.",
        chosen.batch_size,
        replicas > 1
            ? text(" ({} for each of {} replicas)", ceil_div(chosen.batch_size, replicas), replicas)
            : "",
        100 * chosen.rows_per_second / peak, tuning_.noise_scale ? "measured" : "assumed", noise,
        100 * (noise + 1) / (noise + update)));
    if (sample_.seconds_per_row() * chosen.rows_per_second > 1 && !sample_.is_whole()) {
      tuning_.caveats.push_back(text(
          "The dataset gave {:.0f} rows a second, which is fewer than the device takes. The speeds "
          "are for rows in memory.",
          1 / sample_.seconds_per_row()));
    }
  }

  void advise_rate() {
    if (!trial_rate_) {
      tuning_.reasons.push_back(
          text("The learning rate of {:.3g} is not tuned: it is the optimizer's own, or a lower "
               "one that did better.",
               tuning_.learning_rate));
      return;
    }
    const bool is_sgd = model_.optimizer().to_config()["class_name"] == Config("SGD");
    const ScalingRule rule = is_sgd ? ScalingRule::Linear : ScalingRule::SquareRoot;
    const int64_t from = tuning_.trial_batch_size;
    const int64_t to = tuning_.batch_size;
    // The rule applies to batch / (batch + noise scale), which levels off as the noise vanishes.
    const int64_t noise = std::llround(noise_scale()) / batches_per_update();
    double rate = scale_learning_rate(*trial_rate_, from * (to + noise), to * (from + noise), rule);
    // A summed loss has a gradient that grows with the batch by itself.
    if (is_sgd && sums_its_loss(model_)) rate = scale_learning_rate(rate, to, from, rule);
    tuning_.learning_rate = to_two_digits(rate);
    tuning_.warmup_steps = warmup_of_trial(steps_);
    const std::string scaling = text(", and the {} rule carries it from a batch of {} to {}",
                                     is_sgd ? "linear" : "square-root", from, to);
    tuning_.reasons.push_back(text(
        "The learning rate is {:g}. Trials of {} steps did best near {:.2g}. Half of that suits a "
        "longer run{}. As in the trials, it warms up over {} steps.",
        tuning_.learning_rate, steps_, *trial_rate_ / kCaution, from == to ? "" : scaling,
        tuning_.warmup_steps));
  }

  void advise_steps_per_execution() {
    constexpr double kTolerableShare = 0.01;
    constexpr double kMostSteps = 256;
    const size_t chosen = fastest_size(noise_scale());
    const double step = tuning_.speeds[chosen].seconds_per_step;
    const double call = throughput_.call_seconds.value_or(0);
    const int needed =
        static_cast<int>(std::min(std::ceil(call / step / kTolerableShare), kMostSteps));
    // The engine's own choice bounds the memory of the batches that wait.
    const int usual = throughput_.default_steps[chosen];
    const int steps = tuning_.steps_per_execution = std::clamp(needed, usual, 4 * usual);
    tuning_.reasons.push_back(call > 0 ? text("With steps_per_execution at {}, calls to the device "
                                              "take {:.1f}% of the time: each costs "
                                              "about {:.2g} ms, and a step {:.3g} ms.",
                                              steps, 100 * call / (call + steps * step), 1e3 * call,
                                              1e3 * step)
                                       : text("steps_per_execution is {}, as the engine would "
                                              "choose: a call to the device cost too little "
                                              "to measure beside a step of {:.3g} ms.",
                                              steps, 1e3 * step));
  }

  Model& model_;
  const TuneOptions& options_;
  Stopwatch stopwatch_;
  Tuning tuning_;
  Sandbox sandbox_;
  Sample sample_;
  Throughput throughput_;
  int steps_ = 0;
  std::optional<double> trial_rate_;
  double noise_bound_ = kAssumedNoiseScale;
};

}  // namespace
}  // namespace tuner

double scale_learning_rate(double rate, int64_t from_batch, int64_t to_batch, ScalingRule rule) {
  require(rate >= 0 && std::isfinite(rate),
          "the learning rate must be a finite number of at least 0, got {}", rate);
  require(from_batch > 0 && to_batch > 0, "the batch sizes must be positive, got {} and {}",
          from_batch, to_batch);
  const double ratio = static_cast<double>(to_batch) / static_cast<double>(from_batch);
  return rate * (rule == ScalingRule::Linear ? ratio : std::sqrt(ratio));
}

Tuning tune(Model& model, const Data& data, const TuneOptions& options) {
  tuner::check_tune_options(options);
  return tuner::Advisor(model, data, options).run();
}

}  // namespace lockstep
