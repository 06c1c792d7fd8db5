#include "lockstep/callbacks.h"

namespace lockstep {

bool LambdaCallback::needs_every_step() const {
  return hooks_.on_train_batch_begin || hooks_.on_train_batch_end;
}

void LambdaCallback::on_epoch_begin(int epoch) {
  if (hooks_.on_epoch_begin) hooks_.on_epoch_begin(epoch);
}

void LambdaCallback::on_epoch_end(int epoch, Logs& logs) {
  if (hooks_.on_epoch_end) hooks_.on_epoch_end(epoch, logs);
}

void LambdaCallback::on_train_begin() {
  if (hooks_.on_train_begin) hooks_.on_train_begin();
}

void LambdaCallback::on_train_end(const Logs& logs) {
  if (hooks_.on_train_end) hooks_.on_train_end(logs);
}

void LambdaCallback::on_train_batch_begin(const Steps& steps) {
  if (hooks_.on_train_batch_begin) hooks_.on_train_batch_begin(steps);
}

void LambdaCallback::on_train_batch_end(const Steps& steps, const Logs& logs) {
  if (hooks_.on_train_batch_end) hooks_.on_train_batch_end(steps, logs);
}

}  // namespace lockstep
