#pragma once

#include <map>

#include "lockstep/optimizers.h"
#include "nn/catalog.h"

namespace lockstep {

/// Every optimizer that a file can name.
const Catalog<Optimizer>& built_in_optimizers();

/// What an update rule sees of one weight.
struct WeightUpdate {
  Tensor weight;
  Tensor gradient;
  Tensor learning_rate;
  /// Counted from 1, as a float.
  Tensor step;
  /// The product of the rule's `factor` over all steps, this one included.
  Tensor product;
  /// The rule replaces these with their new values.
  std::map<std::string, Tensor> slots;
};

struct UpdateRule {
  /// The slots of each weight. A file has group after group, and within one, weight after weight.
  std::vector<std::vector<std::string>> slot_groups;
  /// Returns the new weight.
  std::function<Tensor(WeightUpdate& update)> apply;
  double initial_slot_value = 0;
  /// If set, its running product is one more variable, which ends the state in a file.
  std::function<Tensor(const Tensor& step)> factor{};
  /// By default, a slot has the shape of its weight.
  Shape (*slot_shape)(const std::string& slot, const Shape& weight) = nullptr;
};

struct CommonOptimizerOptions {
  LearningRate learning_rate = 0.0;
  std::optional<double> weight_decay{};
  LOCKSTEP_COMMON_OPTIMIZER_OPTIONS;
};

template <class Options>
void common_optimizer_fields(Fields& field, Options& options) {
  field("learning_rate", options.learning_rate, Rule::not_negative());
  field("weight_decay", options.weight_decay, Rule::not_negative());
  field("clipnorm", options.clipnorm, Rule::not_negative());
  field("global_clipnorm", options.global_clipnorm, Rule::not_negative());
  field("clipvalue", options.clipvalue, Rule::not_negative());
  field("use_ema", options.use_ema);
  field("ema_momentum", options.ema_momentum, Rule::unit_interval());
  field("ema_overwrite_frequency", options.ema_overwrite_frequency, Rule::positive());
  field("gradient_accumulation_steps", options.gradient_accumulation_steps, {.minimum = 2});
  // Scaling the loss and dividing it out again changes nothing in float32.
  field.ignore({"name", "loss_scale_factor"});
}

std::shared_ptr<Optimizer::State> make_optimizer_state(Config description,
                                                       const CommonOptimizerOptions& common,
                                                       UpdateRule rule);

template <class Options>
std::shared_ptr<Optimizer::State> make_optimizer(const std::string& class_name, const Options& o,
                                                 UpdateRule rule) {
  return make_optimizer_state(
      describe_object("keras.optimizers", class_name, o),
      {o.learning_rate, o.weight_decay, o.clipnorm, o.clipvalue, o.global_clipnorm, o.use_ema,
       o.ema_momentum, o.ema_overwrite_frequency, o.gradient_accumulation_steps},
      std::move(rule));
}

}  // namespace lockstep
