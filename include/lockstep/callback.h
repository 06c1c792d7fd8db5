#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/checkpoint.h"
#include "lockstep/logs.h"

namespace lockstep {

class Model;

/// The steps of one call to the device.
struct Steps {
  /// The index of the first, within its epoch or evaluation.
  std::int64_t first = 0;
  std::int64_t count = 0;
  /// The training steps of this `fit` so far, these included.
  std::int64_t total = 0;
};

/// What a callback can know of a run from its start.
struct RunInfo {
  int epochs = 1;
  int initial_epoch = 0;
  /// In each epoch; kUnknown where the data does not tell.
  std::int64_t steps = kUnknown;
  /// Every name that an epoch's logs can hold, those of validation included.
  std::vector<std::string> log_names{};
  /// Of several hosts, all run the callbacks, and only the one for which this is true writes files.
  bool is_chief = true;
  bool has_checkpoints = false;
};

/// Hooks into `fit`, `evaluate` and `predict`. They run on the host, between calls to the device,
/// and always see the current weights. Epochs count from 0.
class Callback {
 public:
  virtual ~Callback() = default;

  virtual void on_train_begin() {}
  virtual void on_train_end(const Logs& /*logs*/) {}
  virtual void on_epoch_begin(int /*epoch*/) {}
  /// What it adds to the logs reaches later callbacks and the history.
  virtual void on_epoch_end(int /*epoch*/, Logs& /*logs*/) {}
  virtual void on_test_begin() {}
  virtual void on_test_end(const Logs& /*logs*/) {}
  virtual void on_predict_begin() {}
  virtual void on_predict_end() {}

  // Around each call to the device. With `steps_per_execution` left at 0, a callback that
  // overrides one of these gets every step on its own, as in Keras.
  virtual void on_train_batch_begin(const Steps& /*steps*/) { unused_hooks_ |= 1U; }
  virtual void on_train_batch_end(const Steps& /*steps*/, const Logs& /*logs*/) {
    unused_hooks_ |= 2U;
  }
  virtual void on_test_batch_begin(const Steps& /*steps*/) { unused_hooks_ |= 4U; }
  virtual void on_test_batch_end(const Steps& /*steps*/, const Logs& /*logs*/) {
    unused_hooks_ |= 8U;
  }
  virtual void on_predict_batch_begin(const Steps& /*steps*/) { unused_hooks_ |= 16U; }
  virtual void on_predict_batch_end(const Steps& /*steps*/, const Logs& /*logs*/) {
    unused_hooks_ |= 32U;
  }

  /// Lists what the callback must remember over a restart, with `checkpoint.keep`. It is called for
  /// each checkpoint, and to restore one after `on_train_begin`.
  virtual void on_checkpoint(Checkpoint& /*checkpoint*/) {}
  /// A resumed run gives it the state that was kept under this name, by default that of its class.
  /// An empty name leaves it out of checkpoints.
  virtual std::string checkpoint_name() const;

  /// False if its batch hooks are content with many steps at a time.
  virtual bool needs_every_step() const { return step_period() == 0; }
  /// If positive, a call to the device ends whenever `Steps::total` reaches a multiple of it.
  virtual std::int64_t step_period() const { return 0; }
  /// The logs that it reads. `fit` checks before its first step that they exist.
  virtual std::vector<std::string> monitored() const { return {}; }
  /// Called with the error that a NaN or infinite loss is about to raise. Returning true ends
  /// training quietly instead.
  virtual bool on_non_finite_loss(const std::string& /*message*/) { return false; }

 protected:
  // For use inside hooks.
  Model& model() const;
  const RunInfo& run() const;
  /// Ends `fit` before its next step.
  void stop_training() const;

 private:
  friend class CallbackList;

  Model* model_ = nullptr;
  const RunInfo* run_ = nullptr;
  unsigned unused_hooks_ = 0;
};

/// Refers to a callback that you keep, or takes over a temporary one.
class CallbackRef {
 public:
  CallbackRef(Callback& callback) : callback_(std::shared_ptr<Callback>(), &callback) {}
  template <std::derived_from<Callback> Temporary>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): the concept admits only temporaries.
  CallbackRef(Temporary&& callback)
      : callback_(std::make_shared<Temporary>(std::forward<Temporary>(callback))) {}

  Callback* operator->() const { return callback_.get(); }

 private:
  std::shared_ptr<Callback> callback_;
};

}  // namespace lockstep
