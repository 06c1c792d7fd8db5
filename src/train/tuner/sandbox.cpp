#include "train/tuner/sandbox.h"

#include "core/random.h"
#include "nn/optimizers/update_probe.h"

namespace lockstep::tuner {

Sandbox::Sandbox(Model& model, std::function<void()> between_steps)
    : model_(model), between_steps_(std::move(between_steps)), keys_made_(count_keys_made()) {}

// The saved arrays move back, so nothing is allocated and nothing can throw.
Sandbox::~Sandbox() {
  for (auto& [variable, value] : originals_) {
    state_of(variable).set_to_zero();
    state_of(variable).on_host = std::move(value);
  }
  rewind_keys(keys_made_);
}

CompiledStep Sandbox::training_step() {
  return {model_.compile_options().strategy, [this](const Batch& batch) {
            const bool was_built = model_.built();
            // Experiments are meant to diverge, and the weights get their old bits back.
            StepContext::current().finite_checks.is_on = false;
            const UpdateProbe probe(model_.compile_options().optimizer, rate_.read());
            Logs logs = model_.train_step(batch);
            uses_optimizer_ = !probe.gradients().empty();
            // New weights stay, so later ones must not get the same keys.
            if (!was_built) keys_made_ = count_keys_made();
            return logs;
          }};
}

Logs Sandbox::run(CompiledStep& step, const CompiledStep::Staged& staged,
                  const std::function<void()>& meanwhile) {
  if (between_steps_) between_steps_();
  const TracedStep& traced = staged.variant->traced;
  const auto save = [&](const Variable& variable) {
    if (saved_.contains(&state_of(variable))) return;
    originals_.emplace_back(variable, variable.value());
    saved_.insert(&state_of(variable));
  };
  for (const int index : traced.program.updated) save(traced.variables[index]);
  for (const Variable& variable : traced.variables) {
    if (state_of(variable).accumulates_metric) save(variable);
  }
  step.reset_metrics();
  return step.run(staged, meanwhile);
}

Logs Sandbox::run(CompiledStep& step, const Element& batch) {
  return run(step, step.stage({&batch, 1}));
}

Sandbox::Values Sandbox::snapshot() const {
  Values values;
  for (const auto& [variable, original] : originals_)
    values.emplace_back(variable, variable.value());
  return values;
}

void Sandbox::rewind(const Values& later) const {
  for (const Values* values : {&originals_, &later}) {
    for (const auto& [variable, value] : *values) variable.set_value(value);
  }
}

}  // namespace lockstep::tuner
