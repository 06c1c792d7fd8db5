#pragma once

#include "train/model_state.h"

namespace lockstep {

/// The callbacks of one run, tied to its model for as long as it lives.
class CallbackList {
 public:
  CallbackList(std::vector<CallbackRef> callbacks, Model& model, RunInfo run);
  ~CallbackList();
  CallbackList(const CallbackList&) = delete;
  CallbackList& operator=(const CallbackList&) = delete;

  template <class Hook, class... Arguments>
  void call(Hook hook, Arguments&&... arguments) const {
    for (const CallbackRef& callback : callbacks_) (callback.operator->()->*hook)(arguments...);
  }
  void before_steps(Phase phase, const Steps& steps) const;
  void after_steps(Phase phase, const Steps& steps, const Logs& logs) const;
  bool handle_non_finite_loss(const std::string& message) const;

  /// Whether any may have a hook that must be heard before a call that trains.
  bool acts_before_training_steps() const;
  /// The most steps that the next call to the device may take, after `total` training steps.
  int64_t steps_until_needed(Phase phase, int64_t total) const;

 private:
  std::vector<CallbackRef> callbacks_;
  RunInfo run_;
  bool engine_chooses_steps_;
};

}  // namespace lockstep
