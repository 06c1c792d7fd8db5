#include <chrono>

#include "core/fail.h"
#include "formats/event_writer.h"
#include "lockstep/callbacks.h"
#include "lockstep/model.h"
#include "train/callbacks/scalars.h"

namespace lockstep {

struct TensorBoard::Writers {
  using Clock = std::chrono::steady_clock;

  explicit Writers(const std::string& folder)
      : training(folder + "/train"), validation(folder + "/validation") {}

  void add(const std::string& prefix, const Logs& logs, int64_t step) {
    for (const auto& [name, is_validation, value] : scalars_of(logs))
      (is_validation ? validation : training).add_scalar(prefix + name, step, value);
  }

  /// Each flush makes a file, so quick ones are joined.
  void flush_after(std::chrono::seconds pause) {
    if (Clock::now() - last_flush < pause) return;
    training.flush();
    validation.flush();
    last_flush = Clock::now();
  }

  EventWriter training;
  EventWriter validation;
  Clock::time_point last_flush = Clock::now();
  /// The steps of earlier runs, so that a curve carries on.
  int64_t first_step = 0;
};

TensorBoard::TensorBoard(std::string log_dir, const TensorBoardOptions& options)
    : log_dir_(std::move(log_dir)), options_(options) {
  require(!log_dir_.empty(), "TensorBoard: log_dir is empty");
  require(options.update_freq >= 0, "TensorBoard: update_freq must not be negative, got {}",
          options.update_freq);
}

void TensorBoard::on_train_begin() {
  writers_.reset();
  if (!run().is_chief) return;
  writers_ = std::make_shared<Writers>(log_dir_);
  writers_->training.check_writable();
  if (std::ranges::any_of(run().log_names,
                          [](const auto& name) { return name.starts_with("val_"); }))
    writers_->validation.check_writable();
  if (const std::optional<Optimizer>& optimizer = model().compile_options().optimizer)
    writers_->first_step = static_cast<int64_t>(optimizer->variables({})[0].value().item());
}

void TensorBoard::on_train_batch_end(const Steps& steps, const Logs& logs) {
  if (!writers_ || options_.update_freq == 0 || steps.total % options_.update_freq != 0) return;
  writers_->add("batch_", logs, writers_->first_step + steps.total);
  writers_->flush_after(std::chrono::seconds(30));
}

void TensorBoard::on_epoch_end(int epoch, Logs& logs) {
  if (!writers_) return;
  Logs all = logs;
  const std::optional<Optimizer>& optimizer = model().compile_options().optimizer;
  if (optimizer && !all.has("learning_rate")) all.set("learning_rate", optimizer->learning_rate());
  writers_->add("epoch_", all, epoch);
  writers_->flush_after(std::chrono::seconds(1));
}

void TensorBoard::on_checkpoint(Checkpoint& checkpoint) {
  if (!writers_) return;
  checkpoint.keep("first_step", writers_->first_step);
  for (const auto& [name, writer] :
       {std::pair("train", &writers_->training), std::pair("validation", &writers_->validation)}) {
    EventWriter::Position position = writer->position();
    Checkpoint part = checkpoint.part(name);
    part.keep("started", position.started);
    part.keep("files", position.files);
    part.keep("records", position.records);
    if (checkpoint.is_restoring()) writer->go_back_to(position);
  }
}

void TensorBoard::on_train_end(const Logs& /*logs*/) {
  if (writers_) writers_->flush_after({});
}

}  // namespace lockstep
