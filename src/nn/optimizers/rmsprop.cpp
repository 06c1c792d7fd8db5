#include "nn/optimizers/optimizer.h"

namespace lockstep {
namespace {

Tensor rmsprop_update(WeightUpdate& u, const RMSpropOptions& options) {
  const auto follow = [&](const char* slot, const Tensor& value) {
    return u.slots[slot] = options.rho * u.slots[slot] + (1 - options.rho) * value;
  };
  Tensor variance = follow("velocity", square(u.gradient));
  if (options.centered) variance = variance - square(follow("average_gradient", u.gradient));
  Tensor descent = u.learning_rate * u.gradient / sqrt(variance + options.epsilon);
  if (options.momentum > 0)
    descent = u.slots["momentum"] = options.momentum * u.slots["momentum"] + descent;
  return u.weight - descent;
}

UpdateRule rmsprop_rule(const RMSpropOptions& options) {
  UpdateRule rule{{{"velocity"}}, [=](WeightUpdate& u) { return rmsprop_update(u, options); }};
  if (options.momentum > 0) rule.slot_groups.push_back({"momentum"});
  if (options.centered) rule.slot_groups.push_back({"average_gradient"});
  return rule;
}

}  // namespace

void RMSpropOptions::fields(Fields& field) {
  common_optimizer_fields(field, *this);
  field("rho", rho, Rule::unit_interval());
  field("momentum", momentum, Rule::unit_interval());
  field("epsilon", epsilon, Rule::not_negative());
  field("centered", centered);
}

RMSprop::RMSprop(const Options& options)
    : Optimizer(make_optimizer("RMSprop", options, rmsprop_rule(options))) {}

}  // namespace lockstep
