#include "nn/optimizers/optimizer.h"

// Adagrad, and Adadelta, whose sums decay.
namespace lockstep {
namespace {

UpdateRule adagrad_rule(const AdagradOptions& options) {
  const auto update = [=](WeightUpdate& u) {
    Tensor& squares = u.slots["accumulator"];
    squares = squares + square(u.gradient);
    return u.weight - u.learning_rate * u.gradient / sqrt(squares + options.epsilon);
  };
  return {.slot_groups = {{"accumulator"}},
          .apply = update,
          .initial_slot_value = options.initial_accumulator_value};
}

UpdateRule adadelta_rule(const AdadeltaOptions& options) {
  return {{{"accumulated_grad", "accumulated_delta_var"}}, [=](WeightUpdate& u) {
            Tensor& gradients = u.slots["accumulated_grad"];
            Tensor& descents = u.slots["accumulated_delta_var"];
            gradients = options.rho * gradients + (1 - options.rho) * square(u.gradient);
            const Tensor descent =
                sqrt(descents + options.epsilon) * u.gradient / sqrt(gradients + options.epsilon);
            descents = options.rho * descents + (1 - options.rho) * square(descent);
            return u.weight - u.learning_rate * descent;
          }};
}

}  // namespace

void AdagradOptions::fields(Fields& field) {
  common_optimizer_fields(field, *this);
  field("initial_accumulator_value", initial_accumulator_value, Rule::not_negative());
  field("epsilon", epsilon, Rule::not_negative());
}

Adagrad::Adagrad(const Options& options)
    : Optimizer(make_optimizer("Adagrad", options, adagrad_rule(options))) {}

void AdadeltaOptions::fields(Fields& field) {
  common_optimizer_fields(field, *this);
  field("rho", rho, Rule::unit_interval());
  field("epsilon", epsilon, Rule::not_negative());
}

Adadelta::Adadelta(const Options& options)
    : Optimizer(make_optimizer("Adadelta", options, adadelta_rule(options))) {}

}  // namespace lockstep
