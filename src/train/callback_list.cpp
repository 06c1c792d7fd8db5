#include "train/callback_list.h"

#include "core/fail.h"

namespace lockstep {

Model& Callback::model() const {
  require(model_ != nullptr, "a callback has a model only while it runs");
  return *model_;
}

const RunInfo& Callback::run() const {
  require(run_ != nullptr, "a callback has a run only inside its hooks");
  return *run_;
}

void Callback::stop_training() const { model().stop_training(); }

CallbackList::CallbackList(std::vector<CallbackRef> callbacks, Model& model, RunInfo run)
    : callbacks_(std::move(callbacks)),
      run_(std::move(run)),
      engine_chooses_steps_(model.compile_options().steps_per_execution == 0) {
  run_.is_chief = run_.is_chief && model.compile_options().strategy.is_chief();
  for (const CallbackRef& callback : callbacks_) {
    for (const std::string& name : callback->monitored()) {
      require(run_.log_names.empty() || contains(run_.log_names, name),
              "a callback monitors \"{}\", but the logs hold only: {}", name, join(run_.log_names));
    }
  }
  for (const CallbackRef& callback : callbacks_) {
    callback->model_ = &model;
    callback->run_ = &run_;
  }
}

CallbackList::~CallbackList() {
  for (const CallbackRef& callback : callbacks_) {
    callback->model_ = nullptr;
    callback->run_ = nullptr;
  }
}

void CallbackList::before_steps(Phase phase, const Steps& steps) const {
  constexpr std::array kHooks = {&Callback::on_train_batch_begin, &Callback::on_test_batch_begin,
                                 &Callback::on_predict_batch_begin};
  call(kHooks[static_cast<size_t>(phase)], steps);
}

void CallbackList::after_steps(Phase phase, const Steps& steps, const Logs& logs) const {
  constexpr std::array kHooks = {&Callback::on_train_batch_end, &Callback::on_test_batch_end,
                                 &Callback::on_predict_batch_end};
  call(kHooks[static_cast<size_t>(phase)], steps, logs);
}

bool CallbackList::handle_non_finite_loss(const std::string& message) const {
  return std::any_of(callbacks_.begin(), callbacks_.end(), [&](const CallbackRef& callback) {
    return callback->on_non_finite_loss(message);
  });
}

bool CallbackList::acts_before_training_steps() const {
  return std::ranges::any_of(callbacks_, [](const CallbackRef& callback) {
    return (callback->needs_every_step() || callback->step_period() > 0) &&
           (callback->unused_hooks_ & 1U) == 0;
  });
}

// The default batch hooks mark themselves when they run, which is how we learn that a callback
// does not override them.
int64_t CallbackList::steps_until_needed(Phase phase, int64_t total) const {
  const unsigned hooks = 3U << (2 * static_cast<unsigned>(phase));
  int64_t most = INT64_MAX;
  for (const CallbackRef& callback : callbacks_) {
    const int64_t period = callback->step_period();
    if (phase == Phase::Train && period > 0) most = std::min(most, period - total % period);
    if (engine_chooses_steps_ && callback->needs_every_step() &&
        (callback->unused_hooks_ & hooks) != hooks)
      most = 1;
  }
  return most;
}

}  // namespace lockstep
