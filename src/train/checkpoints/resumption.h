#pragma once

#include "train/batch_stream.h"
#include "train/callback_list.h"
#include "train/checkpoints/callback_states.h"
#include "train/checkpoints/folder.h"
#include "train/checkpoints/identity.h"

namespace lockstep {

/// How far a `fit` has come.
struct FitProgress {
  /// The one that is running, or else the next.
  int epoch = 0;
  bool in_epoch = false;
  int64_t steps_in_epoch = 0;
  double seconds_in_epoch = 0;
  /// Those of the last step while an epoch runs, else those of the last epoch.
  Logs logs{};
  History history{};

  int64_t next_pass = 0;
  /// What was trained on of the pass before that, unless it is over.
  std::optional<int64_t> position{};
  bool was_stopped = false;
  bool ran_out_of_data = false;
};

/// The checkpoints of one call of `fit`.
class Resumption {
 public:
  /// Throws if the newest checkpoint belongs to another run.
  Resumption(Model& model, const FitData& data, const FitOptions& options, FitProgress& progress);
  ~Resumption();
  Resumption(const Resumption&) = delete;
  Resumption& operator=(const Resumption&) = delete;

  bool has_checkpoint() const { return saved_.has_value(); }
  /// A batch with which the step of a phase can be traced.
  void set_sample(Phase phase, const BatchGroup& sample) { samples_[phase] = sample; }
  /// Restores the progress, the variables and the callbacks. Call it after `on_train_begin`.
  void restore();
  /// Undoes what the hooks did when an epoch began for the second time, then frees the checkpoint.
  void finish_restoring();

  /// Saves if that is due, and throws Interrupted after a signal on any host.
  void between_steps(int signal);
  /// Runs validation. A signal cuts it short, and the checkpoint is then from before it.
  Logs validate(const std::function<Logs(const std::function<void(int)>& between_steps)>& evaluate);
  void after_epoch();
  /// Returns once the end of the run is committed.
  void finish();

 private:
  void save();
  void restore_state();
  void keep_state(Checkpoint& checkpoint);
  void keep_model(Checkpoint& checkpoint);
  void keep_request(Checkpoint& checkpoint);
  std::optional<double> fixed_learning_rate() const;

  Model& model_;
  const FitOptions& options_;
  FitProgress& progress_;
  CheckpointFolder folder_;
  RunIdentity identity_;
  CallbackStates callbacks_;
  std::optional<CheckpointFolder::Saved> saved_;
  std::map<Phase, BatchGroup> samples_;
  /// The weights that have been trainable at some time, and so have optimizer slots.
  std::vector<bool> is_trained_;
  /// The progress of each host in its own share of the data.
  std::vector<std::optional<int64_t>> positions_;
  /// The rate that the caller asked for, before any callback changed it.
  std::optional<double> requested_rate_;
  bool has_new_rate_ = false;
  int64_t saved_step_ = 0;
  bool is_saved_ = true;
};

}  // namespace lockstep
