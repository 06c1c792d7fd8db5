#pragma once

#include <set>

#include "lockstep/model.h"
#include "runtime/compiled_step.h"

namespace lockstep::tuner {

/// Runs steps on the model's own variables, and puts back every value when it ends. Working in
/// place needs no second model on the device, and reaches whatever a `train_step` uses.
class Sandbox {
 public:
  using Values = std::vector<std::pair<Variable, Array>>;

  Sandbox(Model& model, std::function<void()> between_steps);
  ~Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;

  Model& model() const { return model_; }
  /// The model's `train_step`, at the rate of `set_rate`, which starts at 0.
  CompiledStep training_step();
  void set_rate(double rate) const { rate_.set_value(Array::full({}, rate)); }
  /// Whether that step, once traced, applies the compiled optimizer.
  bool uses_optimizer() const { return uses_optimizer_; }

  Logs run(CompiledStep& step, const CompiledStep::Staged& staged,
           const std::function<void()>& meanwhile = {});
  /// One step. The logs are those of this batch alone.
  Logs run(CompiledStep& step, const Element& batch);

  /// The present values of all that the steps have changed.
  Values snapshot() const;
  /// Goes back to the start, and from there to `later`.
  void rewind(const Values& later = {}) const;

 private:
  Model& model_;
  std::function<void()> between_steps_;
  Variable rate_{Array::zeros({}), {.name = "trial_rate", .trainable = false}};
  bool uses_optimizer_ = false;
  uint64_t keys_made_;
  Values originals_;
  std::set<const Variable::State*> saved_;
};

}  // namespace lockstep::tuner
