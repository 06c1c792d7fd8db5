#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/callback.h"

// The callbacks that come with the library. Those that write files do so on the chief alone, and
// check before the first step that they can.
namespace lockstep {

/// The base of callbacks that watch one log. Epochs without it, such as those that skip validation,
/// do not count.
class MonitorCallback : public Callback {
 public:
  std::vector<std::string> monitored() const override { return {monitor_}; }
  std::string checkpoint_name() const override;
  void on_train_begin() override;

 protected:
  /// `mode` is "min", "max", or "auto", which knows the losses and the built-in metrics.
  MonitorCallback(std::string monitor, std::string mode, double min_delta);

  std::optional<double> score(const Logs& logs) const;
  /// By more than `min_delta`. Any number beats no score, and NaN beats nothing.
  bool is_better(double candidate, std::optional<double> reference) const;

 private:
  std::string monitor_;
  std::string mode_;
  double min_delta_;
  bool maximizes_ = false;
};

struct EarlyStoppingOptions {
  std::string monitor = "val_loss";
  double min_delta = 0;
  int patience = 0;
  int verbose = 0;
  std::string mode = "auto";
  /// Only a score that also beats this restores the patience.
  std::optional<double> baseline{};
  bool restore_best_weights = false;
  int start_from_epoch = 0;
};
/// Stops after `patience` scores in a row that are no better than the best.
class EarlyStopping : public MonitorCallback {
 public:
  explicit EarlyStopping(const EarlyStoppingOptions& options = {});

  void on_train_begin() override;
  void on_epoch_end(int epoch, Logs& logs) override;
  void on_train_end(const Logs& logs) override;
  void on_checkpoint(Checkpoint& checkpoint) override;

  // Of the last `fit`. Epochs count from 0.
  std::optional<double> best() const { return progress_.best; }
  std::optional<int> best_epoch() const { return progress_.best_epoch; }
  std::optional<int> stopped_epoch() const { return progress_.stopped_epoch; }

 private:
  struct Progress {
    std::optional<double> best{};
    std::optional<int> best_epoch{};
    std::optional<int> stopped_epoch{};
    int waited = 0;
    std::vector<Array> best_weights{};
  };

  EarlyStoppingOptions options_;
  Progress progress_;
};

struct ModelCheckpointOptions {
  std::string monitor = "val_loss";
  int verbose = 0;
  bool save_best_only = false;
  bool save_weights_only = false;
  std::string mode = "auto";
  /// Every so many steps; 0 for the end of each epoch.
  std::int64_t save_freq = 0;
  /// The score that the first save has to beat.
  std::optional<double> initial_value_threshold{};
};
/// Saves the model. Its path may hold "{epoch:02d}", "{batch}" or a log, as in "{val_loss:.2f}".
class ModelCheckpoint : public MonitorCallback {
 public:
  explicit ModelCheckpoint(std::string filepath, const ModelCheckpointOptions& options = {});

  std::vector<std::string> monitored() const override;
  bool needs_every_step() const override { return false; }
  std::int64_t step_period() const override { return options_.save_freq; }
  void on_train_begin() override;
  void on_epoch_begin(int epoch) override { epoch_ = epoch; }
  void on_train_batch_end(const Steps& steps, const Logs& logs) override;
  void on_epoch_end(int epoch, Logs& logs) override;

  void on_checkpoint(Checkpoint& checkpoint) override;

  std::optional<double> best() const { return best_; }

 private:
  void save(const Logs& logs);

  std::string filepath_;
  ModelCheckpointOptions options_;
  std::optional<double> best_;
  int epoch_ = 0;
  std::int64_t steps_in_epoch_ = 0;
};

struct ReduceLROnPlateauOptions {
  std::string monitor = "val_loss";
  double factor = 0.1;
  int patience = 10;
  int verbose = 0;
  std::string mode = "auto";
  double min_delta = 1e-4;
  /// After a reduction, so many scores cost no patience.
  int cooldown = 0;
  double min_lr = 0;
};
/// Multiplies the learning rate by `factor` when the score stalls. Logs "learning_rate".
class ReduceLROnPlateau : public MonitorCallback {
 public:
  explicit ReduceLROnPlateau(const ReduceLROnPlateauOptions& options = {});

  void on_train_begin() override;
  void on_epoch_end(int epoch, Logs& logs) override;

  void on_checkpoint(Checkpoint& checkpoint) override;

 private:
  ReduceLROnPlateauOptions options_;
  std::optional<double> best_;
  int waited_ = 0;
  int cooling_ = 0;
};

/// Sets the learning rate before each epoch. Logs "learning_rate".
class LearningRateScheduler : public Callback {
 public:
  using Schedule = std::function<double(int epoch, double learning_rate)>;

  explicit LearningRateScheduler(Schedule schedule);

  void on_epoch_begin(int epoch) override;
  void on_epoch_end(int epoch, Logs& logs) override;

 private:
  Schedule schedule_;
};

/// Ends training with a warning, rather than an error, when the loss turns NaN or infinite.
class TerminateOnNaN : public Callback {
 public:
  bool needs_every_step() const override;
  void on_train_batch_end(const Steps& steps, const Logs& logs) override;
  bool on_non_finite_loss(const std::string& message) override;
};

struct LambdaCallbackOptions {
  std::function<void(int epoch)> on_epoch_begin{};
  std::function<void(int epoch, Logs& logs)> on_epoch_end{};
  std::function<void()> on_train_begin{};
  std::function<void(const Logs& logs)> on_train_end{};
  std::function<void(const Steps& steps)> on_train_batch_begin{};
  std::function<void(const Steps& steps, const Logs& logs)> on_train_batch_end{};
};
/// Calls those of its functions that are set.
class LambdaCallback : public Callback {
 public:
  explicit LambdaCallback(LambdaCallbackOptions hooks) : hooks_(std::move(hooks)) {}

  bool needs_every_step() const override;
  void on_epoch_begin(int epoch) override;
  void on_epoch_end(int epoch, Logs& logs) override;
  void on_train_begin() override;
  void on_train_end(const Logs& logs) override;
  void on_train_batch_begin(const Steps& steps) override;
  void on_train_batch_end(const Steps& steps, const Logs& logs) override;

 private:
  LambdaCallbackOptions hooks_;
};

struct CSVLoggerOptions {
  char separator = ',';
  /// Keeps the rows and the columns of a file that exists.
  bool append = false;
};
/// Writes a row for each epoch, with "NA" where validation was skipped.
class CSVLogger : public Callback {
 public:
  explicit CSVLogger(std::string filename, const CSVLoggerOptions& options = {});

  void on_train_begin() override;
  void on_epoch_end(int epoch, Logs& logs) override;

  void on_checkpoint(Checkpoint& checkpoint) override;

 private:
  std::string filename_;
  CSVLoggerOptions options_;
  std::string contents_;
};

struct TensorBoardOptions {
  /// Also writes the running logs every so many steps; 0 for epochs only.
  std::int64_t update_freq = 0;
};
/// Writes the logs and the learning rate as scalars, to the folders "train" and "validation".
class TensorBoard : public Callback {
 public:
  explicit TensorBoard(std::string log_dir = "logs", const TensorBoardOptions& options = {});

  bool needs_every_step() const override { return false; }
  std::int64_t step_period() const override { return options_.update_freq; }
  void on_train_begin() override;
  void on_train_batch_end(const Steps& steps, const Logs& logs) override;
  void on_epoch_end(int epoch, Logs& logs) override;
  void on_train_end(const Logs& logs) override;

  void on_checkpoint(Checkpoint& checkpoint) override;

 private:
  struct Writers;

  std::string log_dir_;
  TensorBoardOptions options_;
  std::shared_ptr<Writers> writers_;
};

struct PlotCurvesOptions {
  /// The log that tells the best epoch. Where there is no such log, the loss does.
  std::string monitor = "val_loss";
  std::string mode = "auto";
};

/// Draws an SVG after each epoch: a chart for each log, with its training and validation curves,
/// and a mark at the best epoch.
class PlotCurves : public Callback {
 public:
  explicit PlotCurves(std::string filename, PlotCurvesOptions options = {});

  void on_train_begin() override;
  void on_epoch_end(int epoch, Logs& logs) override;

  void on_checkpoint(Checkpoint& checkpoint) override;

 private:
  struct Charts;

  void draw() const;

  std::string filename_;
  PlotCurvesOptions options_;
  std::shared_ptr<Charts> charts_;
};

}  // namespace lockstep
