#include "nn/optimizers/optimizer.h"

// Adam, and the optimizers that keep its running moments.
namespace lockstep {
namespace {

Tensor follow_moment(Tensor& moment, const Tensor& value, double beta) {
  return moment = moment + (value - moment) * (1 - beta);
}

/// How much of a moment that started at zero has built up.
Tensor built_up(double beta, const Tensor& step) { return 1 - pow(beta, step); }

template <class Options>
void moment_fields(Fields& field, Options& options) {
  common_optimizer_fields(field, options);
  field("beta_1", options.beta_1, Rule::below_one());
  field("beta_2", options.beta_2, Rule::below_one());
  field("epsilon", options.epsilon, Rule::not_negative());
}

template <class Options>
Tensor adam_update(WeightUpdate& u, const Options& options) {
  const Tensor momentum = follow_moment(u.slots["momentum"], u.gradient, options.beta_1);
  Tensor scale = follow_moment(u.slots["velocity"], square(u.gradient), options.beta_2);
  if (options.amsgrad) scale = u.slots["velocity_hat"] = maximum(u.slots["velocity_hat"], scale);
  const Tensor rate =
      u.learning_rate * sqrt(built_up(options.beta_2, u.step)) / built_up(options.beta_1, u.step);
  return u.weight - momentum * rate / (sqrt(scale) + options.epsilon);
}

template <class Options>
UpdateRule adam_rule(const Options& options) {
  UpdateRule rule{{{"momentum", "velocity"}},
                  [=](WeightUpdate& u) { return adam_update(u, options); }};
  if (options.amsgrad) rule.slot_groups.push_back({"velocity_hat"});
  return rule;
}

UpdateRule adamax_rule(const MomentOptions& options) {
  return {{{"momentum", "norm"}}, [=](WeightUpdate& u) {
            const Tensor momentum = follow_moment(u.slots["momentum"], u.gradient, options.beta_1);
            Tensor& norm = u.slots["norm"];
            norm = maximum(options.beta_2 * norm, abs(u.gradient));
            const Tensor rate = u.learning_rate / built_up(options.beta_1, u.step);
            return u.weight - momentum * rate / (norm + options.epsilon);
          }};
}

/// Updates the second moment, and divides by its root.
Tensor over_deviation(const Tensor& direction, WeightUpdate& u, const MomentOptions& options) {
  const Tensor velocity = follow_moment(u.slots["velocity"], square(u.gradient), options.beta_2);
  return direction / (sqrt(velocity / built_up(options.beta_2, u.step)) + options.epsilon);
}

UpdateRule nadam_rule(const MomentOptions& options) {
  const auto beta_at = [=](const Tensor& step) {
    return options.beta_1 * (1 - 0.5 * pow(0.96, step));
  };
  const auto update = [=](WeightUpdate& u) {
    const Tensor momentum = follow_moment(u.slots["momentum"], u.gradient, options.beta_1);
    const Tensor next_beta = beta_at(u.step + 1);
    const Tensor ahead = momentum * (next_beta / (1 - u.product * next_beta)) +
                         u.gradient * ((1 - beta_at(u.step)) / (1 - u.product));
    return u.weight - u.learning_rate * over_deviation(ahead, u, options);
  };
  return {.slot_groups = {{"momentum", "velocity"}}, .apply = update, .factor = beta_at};
}

Tensor lamb_update(WeightUpdate& u, const MomentOptions& options) {
  const Tensor momentum = follow_moment(u.slots["momentum"], u.gradient, options.beta_1);
  const Tensor direction = over_deviation(momentum / built_up(options.beta_1, u.step), u, options);
  const Tensor size = sqrt(sum(square(u.weight)));
  const Tensor length = sqrt(sum(square(direction)));
  const Tensor trust = where(logical_and(size > 0, length > 0), size / length, 1);
  return u.weight - trust * u.learning_rate * direction;
}

}  // namespace

void AdamOptions::fields(Fields& field) {
  moment_fields(field, *this);
  field("amsgrad", amsgrad);
}

Adam::Adam(const Options& options)
    : Optimizer(make_optimizer("Adam", options, adam_rule(options))) {}

void AdamWOptions::fields(Fields& field) {
  moment_fields(field, *this);
  field("amsgrad", amsgrad);
}

AdamW::AdamW(const Options& options)
    : Optimizer(make_optimizer("AdamW", options, adam_rule(options))) {}

void MomentOptions::fields(Fields& field) { moment_fields(field, *this); }

Adamax::Adamax(const Options& options)
    : Optimizer(make_optimizer("Adamax", options, adamax_rule(options))) {}

Nadam::Nadam(const Options& options)
    : Optimizer(make_optimizer("Nadam", options, nadam_rule(options))) {}

Lamb::Lamb(const Options& options)
    : Optimizer(make_optimizer("Lamb", options, {{{"momentum", "velocity"}}, [=](WeightUpdate& u) {
                                                   return lamb_update(u, options);
                                                 }})) {}

}  // namespace lockstep
