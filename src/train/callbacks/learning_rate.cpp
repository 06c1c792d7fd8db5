#include <iostream>

#include "core/fail.h"
#include "lockstep/callbacks.h"
#include "lockstep/model.h"

// The callbacks that set the learning rate.
namespace lockstep {

ReduceLROnPlateau::ReduceLROnPlateau(const ReduceLROnPlateauOptions& options)
    : MonitorCallback(options.monitor, options.mode, options.min_delta), options_(options) {
  require(options.factor >= 0 && options.factor < 1,
          "ReduceLROnPlateau: factor must be at least 0 and below 1, got {}", options.factor);
  require(
      options.patience >= 0 && options.cooldown >= 0 && options.min_lr >= 0,
      "ReduceLROnPlateau: patience, cooldown and min_lr must not be negative, got {}, {} and {}",
      options.patience, options.cooldown, options.min_lr);
}

void ReduceLROnPlateau::on_train_begin() {
  MonitorCallback::on_train_begin();
  require(model().optimizer().to_config()["config"]["learning_rate"].is_number(),
          "ReduceLROnPlateau cannot change a learning rate that follows a schedule");
  best_.reset();
  waited_ = cooling_ = 0;
}

void ReduceLROnPlateau::on_epoch_end(int epoch, Logs& logs) {
  const double rate = model().optimizer().learning_rate();
  logs.set("learning_rate", rate);
  const std::optional<double> current = score(logs);
  if (!current) return;
  if (cooling_ > 0) --cooling_;
  if (is_better(*current, best_)) {
    best_ = current;
    waited_ = 0;
    return;
  }
  if (cooling_ > 0) return;
  // The rate is kept in float32, so it may lie just above a min_lr that it was set to.
  if (++waited_ < options_.patience || rate <= static_cast<float>(options_.min_lr)) return;
  const double reduced = std::max(rate * options_.factor, options_.min_lr);
  model().optimizer().set_learning_rate(reduced);
  cooling_ = options_.cooldown;
  waited_ = 0;
  if (options_.verbose > 0 && run().is_chief)
    std::cout << text("Lowered the learning rate to {:.4g} after epoch {}\n", reduced, epoch + 1);
}

void ReduceLROnPlateau::on_checkpoint(Checkpoint& checkpoint) {
  Checkpoint part = checkpoint.part(options_.monitor);
  part.keep("best", best_);
  part.keep("waited", waited_);
  part.keep("cooling", cooling_);
}

LearningRateScheduler::LearningRateScheduler(Schedule schedule) : schedule_(std::move(schedule)) {
  require(schedule_ != nullptr, "LearningRateScheduler needs a function");
}

void LearningRateScheduler::on_epoch_begin(int epoch) {
  const Optimizer& optimizer = model().optimizer();
  const double rate = schedule_(epoch, optimizer.learning_rate());
  with_context("LearningRateScheduler", [&] { optimizer.set_learning_rate(rate); });
}

void LearningRateScheduler::on_epoch_end(int /*epoch*/, Logs& logs) {
  logs.set("learning_rate", model().optimizer().learning_rate());
}

}  // namespace lockstep
