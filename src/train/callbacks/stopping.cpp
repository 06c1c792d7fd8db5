#include <cmath>
#include <iostream>

#include "core/fail.h"
#include "lockstep/callbacks.h"
#include "lockstep/model.h"

// The callbacks that end training.
namespace lockstep {

EarlyStopping::EarlyStopping(const EarlyStoppingOptions& options)
    : MonitorCallback(options.monitor, options.mode, options.min_delta), options_(options) {
  require(options.patience >= 0, "EarlyStopping: patience must not be negative, got {}",
          options.patience);
}

void EarlyStopping::on_train_begin() {
  MonitorCallback::on_train_begin();
  progress_ = {};
}

void EarlyStopping::on_epoch_end(int epoch, Logs& logs) {
  const std::optional<double> current = score(logs);
  if (!current || epoch < options_.start_from_epoch) return;
  ++progress_.waited;
  if (is_better(*current, progress_.best)) {
    progress_.best = current;
    progress_.best_epoch = epoch;
    if (options_.restore_best_weights) progress_.best_weights = model().get_weights();
    if (is_better(*current, options_.baseline)) progress_.waited = 0;
  } else if (progress_.waited >= options_.patience && epoch > 0) {
    progress_.stopped_epoch = epoch;
    stop_training();
  }
}

void EarlyStopping::on_train_end(const Logs& /*logs*/) {
  const bool speaks = options_.verbose > 0 && run().is_chief;
  if (speaks && progress_.stopped_epoch) {
    std::cout << text("Stopped early after epoch {}: {} no longer improves\n",
                      *progress_.stopped_epoch + 1, options_.monitor);
  }
  if (!options_.restore_best_weights || !progress_.best_epoch || progress_.best_weights.empty())
    return;
  model().set_weights(std::exchange(progress_.best_weights, {}));
  if (speaks) std::cout << text("Restored the weights of epoch {}\n", *progress_.best_epoch + 1);
}

void EarlyStopping::on_checkpoint(Checkpoint& checkpoint) {
  checkpoint.keep("best", progress_.best);
  checkpoint.keep("best_epoch", progress_.best_epoch);
  checkpoint.keep("stopped_epoch", progress_.stopped_epoch);
  checkpoint.keep("waited", progress_.waited);
  checkpoint.keep("best_weights", progress_.best_weights);
}

// With `stop_on_nan`, the device checks each step itself.
bool TerminateOnNaN::needs_every_step() const { return !model().compile_options().stop_on_nan; }

void TerminateOnNaN::on_train_batch_end(const Steps& steps, const Logs& logs) {
  if (!needs_every_step() || !logs.has("loss") || std::isfinite(logs["loss"])) return;
  on_non_finite_loss(
      text("the loss is {} at step {}", std::isnan(logs["loss"]) ? "NaN" : "inf", steps.total));
  stop_training();
}

bool TerminateOnNaN::on_non_finite_loss(const std::string& message) {
  if (run().is_chief) warn("training ends here: " + message);
  return true;
}

}  // namespace lockstep
