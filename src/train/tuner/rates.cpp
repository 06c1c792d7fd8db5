#include <cmath>
#include <map>
#include <numeric>

#include "train/tuner/experiments.h"

namespace lockstep::tuner {
namespace {

constexpr double kLowestRate = 1e-7;
constexpr double kHighestRate = 100;
/// A difference of so many standard errors is taken to be real.
constexpr double kSignificance = 3;
/// From one trial's rate to the next.
constexpr double kTrialRatio = 2.5;
constexpr int kMostTrials = 8;

double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double deviation_of(std::span<const double> values) {
  const double middle = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += (value - middle) * (value - middle);
  return std::sqrt(squares / std::max(count_of(values) - 1, 1));
}

/// The steps at the start of a range test that stand for the untouched model.
int resting_steps(int steps) { return std::max(steps / 8, 3); }

bool has_fallen(const RangeTest& range, double loss, int batches, int steps) {
  const double error = range.spread * std::sqrt(1.0 / batches + 1.0 / resting_steps(steps));
  return loss < range.start_loss - kSignificance * error;
}

int scored_steps(int steps) { return std::max(steps / 3, 1); }

/// Every trial sees the same batches, so their luck cancels when trials are compared.
double run_trial(Pilot& pilot, double rate, int steps) {
  pilot.restart();
  std::vector<double> losses;
  for (int step = 1; step <= steps; ++step) {
    const double share = std::min(static_cast<double>(step) / warmup_of_trial(steps), 1.0);
    losses.push_back(pilot.step(rate * share).value_or(NAN));
    if (!std::isfinite(losses.back())) return INFINITY;
  }
  return mean_of(std::span(losses).last(scored_steps(steps)));
}

}  // namespace

Pilot::Pilot(Sandbox& sandbox, const Sample& sample, int64_t batch_size)
    : sandbox_(sandbox), sample_(sample), batch_size_(batch_size), step_(sandbox.training_step()) {
  restart();
}

void Pilot::restart() {
  sandbox_.rewind();
  batches_ = sample_.batches(batch_size_, 0);
}

std::optional<double> Pilot::step(double rate) {
  sandbox_.set_rate(rate);
  const Element batch = batches_.take(1).front();
  Logs logs;
  try {
    logs = sandbox_.run(step_, batch);
  } catch (const StepFault&) {
    // If the model's own weights pass the check, the cause is not the data but divergence.
    sandbox_.rewind();
    sandbox_.run(step_, batch);
    return NAN;
  }
  if (!logs.has("loss")) return std::nullopt;
  return mean_of(logs.array("loss").to_vector<double>());
}

RangeTest run_range_test(Pilot& pilot, int steps) {
  const auto rate_at = [&](int step) {
    return kLowestRate * std::pow(kHighestRate / kLowestRate, step / (steps - 1.0));
  };
  const int reach = std::max(steps / 40, 1);
  RangeTest range;
  std::vector<double> losses;
  pilot.restart();
  for (int step = 0; step < steps; ++step) {
    const double loss = pilot.step(rate_at(step)).value_or(NAN);
    if (!std::isfinite(loss)) break;
    const bool is_resting = step < resting_steps(steps);
    if (!is_resting && loss > range.start_loss + std::abs(range.start_loss) + 10 * range.spread)
      break;
    losses.push_back(loss);
    if (!is_resting) continue;
    range.start_loss = mean_of(losses);
    range.spread = deviation_of(losses);
  }
  for (int step = 0; step < count_of(losses); ++step) {
    const int first = std::max(step - reach, 0);
    const int last = std::min(step + reach, count_of(losses) - 1);
    range.curve.push_back(
        {rate_at(step), mean_of(std::span(losses).subspan(first, last - first + 1))});
  }
  if (range.curve.empty()) return range;
  const Tuning::RateLoss lowest = std::ranges::min(range.curve, {}, &Tuning::RateLoss::loss);
  if (has_fallen(range, lowest.loss, 2 * reach + 1, steps)) range.lowest_at = lowest.learning_rate;
  return range;
}

int warmup_of_trial(int steps) { return std::max(steps / 5, 1); }

Trials run_trials(Pilot& pilot, const RangeTest& range, double first_rate, int steps) {
  const auto rate_at = [&](double place) { return first_rate * std::pow(kTrialRatio, place); };
  std::map<int, double> losses;
  int best = 0;
  Sandbox::Values after_best;
  Trials trials;
  for (int place = 0; !trials.is_bracketed && count_of(losses) < kMostTrials;) {
    const double loss = losses[place] = run_trial(pilot, rate_at(place), steps);
    // Of two trials that diverged, the lower is nearer to one that does not.
    if (place == 0 || loss < losses[best] || (place < best && loss == losses[best])) {
      best = place;
      after_best = pilot.sandbox().snapshot();
    }
    place = losses.contains(best - 1) ? best + 1 : best - 1;
    trials.is_bracketed = losses.contains(place);
  }
  pilot.sandbox().rewind(after_best);

  for (const auto& [place, loss] : losses) trials.losses.push_back({rate_at(place), loss});
  trials.has_learned = has_fallen(range, losses[best], scored_steps(steps), steps);
  double shift = 0;
  if (trials.is_bracketed) {
    // The lowest point of the parabola through the best trial and its neighbours.
    const double below = losses[best - 1] - losses[best];
    const double above = losses[best + 1] - losses[best];
    shift = std::isfinite(below + above) ? (below - above) / (below + above) / 2 : -0.5;
  }
  trials.best_rate = rate_at(best + shift);
  return trials;
}

}  // namespace lockstep::tuner
