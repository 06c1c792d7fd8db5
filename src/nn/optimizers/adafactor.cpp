#include "nn/optimizers/optimizer.h"

namespace lockstep {
namespace {

Tensor root_mean_square(const Tensor& x) { return sqrt(mean(square(x))); }

/// A weight with fewer than two axes is not factored, but Keras's files hold a zero for each
/// factor.
Shape adafactor_slot_shape(const std::string& slot, const Shape& weight) {
  if (slot == "velocity") return weight;
  if (weight.rank() < 2) return {};
  return slot == "rows" ? weight.axes(0, -1) : weight.axes(0, -2) + Shape{weight.back()};
}

Tensor adafactor_update(WeightUpdate& u, const AdafactorOptions& options) {
  const Tensor share = pow(u.step, options.beta_2_decay);
  const auto follow = [&](const char* slot, const Tensor& value) {
    return u.slots[slot] = (1 - share) * u.slots[slot] + share * value;
  };
  const Tensor squares = square(u.gradient) + options.epsilon_1;
  if (u.weight.rank() < 2) {
    follow("velocity", squares);
  } else {
    const Tensor rows = follow("rows", mean(squares, {-1}));
    const Tensor columns = follow("columns", mean(squares, {-2}));
    u.slots["velocity"] = expand_dims(rows / mean(rows, {-1}, true), -1) * expand_dims(columns, -2);
  }
  // The product of two small factors can round to zero, where the gradient is zero too.
  const Tensor direction = divide_no_nan(u.gradient, sqrt(u.slots["velocity"]));
  const Tensor rate = maximum(options.epsilon_2, root_mean_square(u.weight)) *
                      minimum(u.learning_rate, rsqrt(u.step));
  return u.weight -
         direction * (rate / maximum(1, root_mean_square(direction) / options.clip_threshold));
}

UpdateRule adafactor_rule(const AdafactorOptions& options) {
  return {.slot_groups = {{"rows", "columns", "velocity"}},
          .apply = [=](WeightUpdate& u) { return adafactor_update(u, options); },
          .slot_shape = adafactor_slot_shape};
}

}  // namespace

void AdafactorOptions::fields(Fields& field) {
  common_optimizer_fields(field, *this);
  field("beta_2_decay", beta_2_decay, {.maximum = 0});
  field("epsilon_1", epsilon_1, Rule::not_negative());
  field("epsilon_2", epsilon_2, Rule::not_negative());
  field("clip_threshold", clip_threshold, Rule::positive());
  field("relative_step", relative_step);
}

Adafactor::Adafactor(const Options& options)
    : Optimizer(make_optimizer("Adafactor", options, adafactor_rule(options))) {}

}  // namespace lockstep
