#include "nn/optimizers/optimizer.h"

namespace lockstep {
namespace {

UpdateRule lion_rule(const LionOptions& options) {
  return {{{"momentum"}}, [=](WeightUpdate& u) {
            Tensor& momentum = u.slots["momentum"];
            const auto blend = [&](double beta) {
              return momentum * beta + u.gradient * (1 - beta);
            };
            const Tensor direction = sign(blend(options.beta_1));
            momentum = blend(options.beta_2);
            return u.weight - u.learning_rate * direction;
          }};
}

}  // namespace

void LionOptions::fields(Fields& field) {
  common_optimizer_fields(field, *this);
  field("beta_1", beta_1, {.minimum = 0, .maximum = 1, .above_minimum = true});
  field("beta_2", beta_2, Rule::unit_interval());
}

Lion::Lion(const Options& options)
    : Optimizer(make_optimizer("Lion", options, lion_rule(options))) {}

}  // namespace lockstep
