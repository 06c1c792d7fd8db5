#include "core/fail.h"
#include "train/checkpoints/folder.h"

namespace lockstep {

struct Checkpointer::State {
  CheckpointFolder folder;
  CheckpointFolder::Lister contents;
};

Checkpointer::Checkpointer(const std::string& model_dir, const Strategy& strategy,
                           std::function<void(Checkpoint&)> contents,
                           const CheckpointerOptions& options)
    : state_(new State{{model_dir, std::make_shared<HostExchange>(strategy), options.keep, false},
                       std::move(contents)}) {
  require(state_->contents != nullptr, "a Checkpointer needs a function that lists its contents");
}

std::optional<int64_t> Checkpointer::restore() {
  const std::optional<CheckpointFolder::Saved> saved = state_->folder.newest();
  if (!saved) return std::nullopt;
  saved->restore(state_->contents);
  return saved->step;
}

void Checkpointer::save(int64_t step) { state_->folder.save(step, state_->contents); }

void Checkpointer::stop_if_interrupted(int64_t step) {
  const int signal = state_->folder.poll();
  if (signal == 0) return;
  save(step);
  state_->folder.exit_on(signal);
}

void Checkpointer::wait() { state_->folder.wait(); }

}  // namespace lockstep
