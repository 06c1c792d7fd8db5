#include "nn/optimizers/optimizer.h"

namespace lockstep {
namespace {

UpdateRule sgd_rule(const SGDOptions& options) {
  if (options.momentum == 0)
    return {{}, [](WeightUpdate& u) { return u.weight - u.gradient * u.learning_rate; }};
  return {{{"momentum"}}, [=](WeightUpdate& u) {
            Tensor& velocity = u.slots["momentum"];
            const Tensor descent = u.gradient * u.learning_rate;
            velocity = velocity * options.momentum - descent;
            return u.weight + (options.nesterov ? velocity * options.momentum - descent : velocity);
          }};
}

}  // namespace

void SGDOptions::fields(Fields& field) {
  common_optimizer_fields(field, *this);
  field("momentum", momentum, Rule::unit_interval());
  field("nesterov", nesterov);
}

SGD::SGD(const Options& options) : Optimizer(make_optimizer("SGD", options, sgd_rule(options))) {}

}  // namespace lockstep
