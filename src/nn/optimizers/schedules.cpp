#include <cmath>
#include <numbers>

#include "nn/optimizers/optimizer.h"

namespace lockstep {
namespace {

template <class Options, class Function>
LearningRate::Schedule make_schedule(const std::string& class_name, const Options& options,
                                     Function function) {
  return {[=](const Tensor& step) { return function(step, options); },
          describe_object("keras.optimizers.schedules", class_name, options)};
}

void initial_rate_field(Fields& field, double& rate) {
  field("initial_learning_rate", rate, Rule::not_negative());
  field.ignore({"name"});
}

/// Exact also where a device divides by multiplying with the reciprocal.
Tensor whole_periods(const Tensor& step, StepCount period) {
  return round((step - mod(step, period.value)) / period.value);
}

Tensor decay_periods(const Tensor& step, const DecayOptions& options) {
  return options.staircase ? whole_periods(step, options.decay_steps)
                           : step / options.decay_steps.value;
}

Tensor exponential_decay(const Tensor& step, const DecayOptions& options) {
  return options.initial_learning_rate * pow(options.decay_rate, decay_periods(step, options));
}

Tensor inverse_time_decay(const Tensor& step, const DecayOptions& options) {
  return options.initial_learning_rate / (1 + options.decay_rate * decay_periods(step, options));
}

Tensor piecewise_constant(const Tensor& step, const PiecewiseConstantDecayOptions& options) {
  Tensor rate = full({}, options.values[0]);
  for (size_t i = 0; i < options.boundaries.size(); ++i)
    rate = where(step > options.boundaries[i].value, options.values[i + 1], rate);
  return rate;
}

Tensor polynomial_decay(const Tensor& step, const PolynomialDecayOptions& options) {
  Tensor end = full({}, options.decay_steps.value);
  if (options.cycle) end = end * maximum(-whole_periods(-step, options.decay_steps), 1);
  const Tensor remaining = maximum(end - step, 0) / end;
  return options.end_learning_rate + (options.initial_learning_rate - options.end_learning_rate) *
                                         pow(remaining, options.power);
}

/// From 1 down to 0, as `progress` goes from 0 to 1.
Tensor half_cosine(const Tensor& progress) { return 0.5 * (1 + cos(std::numbers::pi * progress)); }

Tensor cosine_decay(const Tensor& step, const CosineDecayOptions& options) {
  const double start = options.initial_learning_rate;
  const double peak = options.warmup_target.value_or(start);
  const double warmup = options.warmup_target ? options.warmup_steps.value : 0;
  const Tensor progress = minimum((step - warmup) / options.decay_steps.value, 1);
  const Tensor decayed = peak * ((1 - options.alpha) * half_cosine(progress) + options.alpha);
  return warmup > 0 ? where(step < warmup, start + (peak - start) / warmup * step, decayed)
                    : decayed;
}

Tensor cosine_restarts(const Tensor& step, const CosineDecayRestartsOptions& options) {
  const Tensor periods = step / options.first_decay_steps.value;
  Tensor restarts = whole_periods(step, options.first_decay_steps);
  Tensor progress = periods - restarts;
  if (const double growth = options.t_mul; growth != 1) {
    // Without it, the rounding of the logarithm could put a restart one step late.
    constexpr double kNudge = 1e-6;
    restarts = floor(log(1 + periods * (growth - 1)) / std::log(growth) + kNudge);
    const Tensor length = pow(growth, restarts);
    progress = (periods - (length - 1) / (growth - 1)) / length;
  }
  const Tensor height = pow(options.m_mul, restarts) * half_cosine(progress);
  return options.initial_learning_rate * ((1 - options.alpha) * height + options.alpha);
}

}  // namespace

LearningRate::LearningRate(Schedule::Function schedule)
    : schedule_(std::move(schedule), unsaveable("schedule")) {
  require(static_cast<bool>(schedule_), "a schedule needs a function");
}

LearningRate LearningRate::from_config(const Config& config) {
  static const Catalog<LearningRate> catalog = {
      {{"ExponentialDecay"}, from_options<ExponentialDecay>},
      {{"InverseTimeDecay"}, from_options<InverseTimeDecay>},
      {{"PiecewiseConstantDecay"}, from_options<PiecewiseConstantDecay>},
      {{"PolynomialDecay"}, from_options<PolynomialDecay>},
      {{"CosineDecay"}, from_options<CosineDecay>},
      {{"CosineDecayRestarts"}, from_options<CosineDecayRestarts>},
  };
  return config.is_number() ? LearningRate(config.number())
                            : make_from_catalog(catalog, "schedule", config);
}

Config StepCount::to_config() const {
  const bool is_whole = std::abs(value) < 0x1p53 && value == std::floor(value);
  return is_whole ? Config(static_cast<int64_t>(value)) : Config(value);
}

void DecayOptions::fields(Fields& field) {
  initial_rate_field(field, initial_learning_rate);
  field("decay_steps", decay_steps, Rule::positive());
  field("decay_rate", decay_rate, Rule::not_negative());
  field("staircase", staircase);
}

ExponentialDecay::ExponentialDecay(const Options& options)
    : LearningRate(make_schedule("ExponentialDecay", options, exponential_decay)) {}

InverseTimeDecay::InverseTimeDecay(const Options& options)
    : LearningRate(make_schedule("InverseTimeDecay", options, inverse_time_decay)) {}

void PiecewiseConstantDecayOptions::fields(Fields& field) {
  field("boundaries", boundaries);
  field("values", values, Rule::not_negative());
  field.ignore({"name"});
}

PiecewiseConstantDecay::PiecewiseConstantDecay(const Options& options)
    : LearningRate(make_schedule("PiecewiseConstantDecay", options, piecewise_constant)) {
  require(options.values.size() == options.boundaries.size() + 1,
          "PiecewiseConstantDecay: {} boundaries need {} values, got {}", options.boundaries.size(),
          options.boundaries.size() + 1, options.values.size());
  require(std::ranges::is_sorted(options.boundaries, {}, &StepCount::value),
          "PiecewiseConstantDecay: the boundaries must rise, got {}",
          detail::encode(options.boundaries));
}

void PolynomialDecayOptions::fields(Fields& field) {
  initial_rate_field(field, initial_learning_rate);
  field("decay_steps", decay_steps, Rule::positive());
  field("end_learning_rate", end_learning_rate, Rule::not_negative());
  field("power", power, Rule::not_negative());
  field("cycle", cycle);
}

PolynomialDecay::PolynomialDecay(const Options& options)
    : LearningRate(make_schedule("PolynomialDecay", options, polynomial_decay)) {}

void CosineDecayOptions::fields(Fields& field) {
  initial_rate_field(field, initial_learning_rate);
  field("decay_steps", decay_steps, Rule::positive());
  field("alpha", alpha, Rule::not_negative());
  field("warmup_target", warmup_target, Rule::not_negative());
  field("warmup_steps", warmup_steps, Rule::not_negative());
}

CosineDecay::CosineDecay(const Options& options)
    : LearningRate(make_schedule("CosineDecay", options, cosine_decay)) {}

void CosineDecayRestartsOptions::fields(Fields& field) {
  initial_rate_field(field, initial_learning_rate);
  field("first_decay_steps", first_decay_steps, Rule::positive());
  field("t_mul", t_mul, Rule::positive());
  field("m_mul", m_mul, Rule::not_negative());
  field("alpha", alpha, Rule::not_negative());
}

CosineDecayRestarts::CosineDecayRestarts(const Options& options)
    : LearningRate(make_schedule("CosineDecayRestarts", options, cosine_restarts)) {}

}  // namespace lockstep
