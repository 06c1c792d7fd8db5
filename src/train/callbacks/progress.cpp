#include "train/callbacks/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <iostream>
#include <numeric>

#include "core/fail.h"
#include "core/numbers.h"
#include "lockstep/model.h"

namespace lockstep {
namespace {

std::string format_duration(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  if (seconds >= 3600) return text("{}h{:02}m", whole / 3600, whole / 60 % 60);
  if (seconds >= 60) return text("{}m{:02}s", whole / 60, whole % 60);
  if (seconds >= 1) return text("{:.1f}s", seconds);
  return seconds >= 1e-3 ? text("{:.1f}ms", seconds * 1e3) : text("{:.1f}us", seconds * 1e6);
}

std::string format_logs(const Logs& logs) {
  std::string line;
  for (const std::string& name : logs.names()) {
    const Array value = logs.array(name);
    if (value.size() != 1) continue;
    const double size = std::abs(value.item());
    line += text(size == 0 || (size >= 1e-3 && size < 1e6) ? " - {}: {:.4f}" : " - {}: {:.4e}",
                 name, value.item());
  }
  return line;
}

/// A line that wraps could not be drawn over. So the last logs go, each whole, and then words.
std::string fit_to_terminal(const std::string& line) {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || line.size() < size.ws_col)
    return line;
  for (const char* gap : {" - ", " "}) {
    if (const size_t end = line.rfind(gap, size.ws_col - 1); end != std::string::npos)
      return line.substr(0, end);
  }
  return {};
}

class Progress : public Callback {
 public:
  explicit Progress(bool shows_bar) : shows_bar_(shows_bar) {}

  bool needs_every_step() const override { return false; }

  void on_train_begin() override { fitting_ = true; }
  void on_epoch_begin(int epoch) override { start(text("Epoch {}/{}", epoch + 1, run().epochs)); }
  void on_train_batch_end(const Steps& steps, const Logs& logs) override { advance(steps, logs); }
  void on_epoch_end(int /*epoch*/, Logs& logs) override { finish(logs); }

  void on_test_begin() override {
    if (!fitting_) start("Evaluate");
  }
  void on_test_batch_end(const Steps& steps, const Logs& logs) override {
    if (!fitting_) advance(steps, logs);
  }
  void on_test_end(const Logs& logs) override {
    if (!fitting_) finish(logs);
  }

  void on_predict_begin() override { start("Predict"); }
  void on_predict_batch_end(const Steps& steps, const Logs& /*logs*/) override {
    advance(steps, {});
  }
  void on_predict_end() override { finish({}); }

 private:
  using Clock = std::chrono::steady_clock;

  double elapsed() const { return std::chrono::duration<double>(Clock::now() - started_).count(); }

  void start(std::string title) {
    title_ = std::move(title);
    started_ = Clock::now();
    done_ = timed_ = 0;
    next_drawing_ = 0;
  }

  // Logs are read only when they are drawn, since reading one may wait for the device.
  void advance(const Steps& steps, const Logs& logs) {
    done_ = steps.first + steps.count;
    timed_ += steps.count;
    stepping_seconds_ = elapsed();
    if (!shows_bar_ || stepping_seconds_ < next_drawing_) return;
    constexpr double kSecondsBetweenDrawings = 0.1;
    next_drawing_ = stepping_seconds_ + kSecondsBetweenDrawings;
    const int64_t total = run().steps >= 0 ? run().steps : steps_last_time_;
    std::string position = text("step {}", done_);
    if (total >= done_) {
      constexpr int64_t kWidth = 20;
      position = text("{}/{} [{:.<{}}] {} left", done_, total,
                      std::string(done_ * kWidth / total, '='), kWidth,
                      format_duration(stepping_seconds_ / static_cast<double>(timed_) *
                                      static_cast<double>(total - done_)));
    }
    draw(fit_to_terminal(title_ + " " + position + format_logs(logs)));
  }

  void finish(const Logs& logs) {
    steps_last_time_ = done_;
    draw(
        text("{} - {} step{} - {} - {}/step{}", title_, done_, done_ == 1 ? "" : "s",
             format_duration(elapsed()),
             format_duration(stepping_seconds_ / static_cast<double>(std::max<int64_t>(timed_, 1))),
             format_logs(logs)));
    if (run().is_chief) std::cout << '\n' << std::flush;
    drawn_ = 0;
  }

  void draw(const std::string& line) {
    if (!run().is_chief) return;
    std::cout << text("{}{:<{}}", drawn_ > 0 ? "\r" : "", line, std::max<size_t>(drawn_, 1))
              << std::flush;
    drawn_ = line.size();
  }

  bool shows_bar_;
  bool fitting_ = false;
  std::string title_;
  Clock::time_point started_;
  int64_t done_ = 0;
  /// Fewer than those done, in an epoch that was resumed.
  int64_t timed_ = 0;
  int64_t steps_last_time_ = kUnknown;
  double stepping_seconds_ = 0;
  double next_drawing_ = 0;
  size_t drawn_ = 0;
};

}  // namespace

std::vector<CallbackRef> with_progress(std::vector<CallbackRef> callbacks, int verbose) {
  require(verbose >= kAutoVerbose && verbose <= 2, "verbose must be 0, 1 or 2, got {}", verbose);
  if (verbose != 0)
    callbacks.emplace_back(
        Progress(verbose == kAutoVerbose ? isatty(STDOUT_FILENO) != 0 : verbose == 1));
  return callbacks;
}

void print_replicas(const Strategy& strategy, int64_t rows, const std::string& shard) {
  if (strategy.replicas() == 1) return;
  std::cout << text(
      "Training on {} {} replicas: a global batch of {}, {} per replica, sharding {}\n",
      strategy.replicas(), strategy.device(), rows, ceil_div(rows, strategy.replicas()), shard);
}

void print_resumption(int64_t steps, int epoch, bool is_over) {
  std::cout << (is_over ? text("This run ended at step {}, so there is nothing to train\n", steps)
                        : text("Resuming from step {}, in epoch {}\n", steps, epoch + 1))
            << std::flush;
}

void print_replay(int64_t batches) {
  std::cout << text("The data cannot seek, so {} batches are read again and dropped\n", batches)
            << std::flush;
}

void print_input_wait(const History& history, const std::string& advice) {
  const double share =
      history.input_wait_seconds /
      std::accumulate(history.epoch_seconds.begin(), history.epoch_seconds.end(), 1e-9);
  if (share < 0.25 || history.input_wait_seconds < 0.1) return;
  std::cout << text("Training waited for input for {} ({:.0f}% of the time); {}\n",
                    format_duration(history.input_wait_seconds), 100 * std::min(share, 1.0),
                    advice);
}

}  // namespace lockstep
