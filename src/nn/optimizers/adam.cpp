#include "nn/optimizers/optimizer.h"

namespace lockstep {
namespace {

Tensor adam_update(WeightUpdate& u, const AdamOptions& options) {
  Tensor& momentum = u.slots["momentum"];
  Tensor& velocity = u.slots["velocity"];
  momentum = momentum + (u.gradient - momentum) * (1 - options.beta_1);
  velocity = velocity + (square(u.gradient) - velocity) * (1 - options.beta_2);
  Tensor scale = velocity;
  if (options.amsgrad) scale = u.slots["velocity_hat"] = maximum(u.slots["velocity_hat"], velocity);
  const Tensor rate =
      u.learning_rate * sqrt(1 - pow(options.beta_2, u.step)) / (1 - pow(options.beta_1, u.step));
  return u.weight - momentum * rate / (sqrt(scale) + options.epsilon);
}

UpdateRule adam_rule(const AdamOptions& options) {
  UpdateRule rule{{{"momentum", "velocity"}},
                  [=](WeightUpdate& u) { return adam_update(u, options); }};
  if (options.amsgrad) rule.slot_groups.push_back({"velocity_hat"});
  return rule;
}

}  // namespace

void AdamOptions::fields(Fields& field) {
  common_optimizer_fields(field, *this);
  field("beta_1", beta_1, Rule::below_one());
  field("beta_2", beta_2, Rule::below_one());
  field("epsilon", epsilon, Rule::not_negative());
  field("amsgrad", amsgrad);
}

Adam::Adam(const Options& options)
    : Optimizer(make_optimizer("Adam", options, adam_rule(options))) {}

}  // namespace lockstep
