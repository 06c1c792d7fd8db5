#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/model.h"

namespace lockstep {

/// How a learning rate follows the batch size: in proportion, which suits SGD, or with its square
/// root, which suits Adam and its kin.
enum class ScalingRule : std::uint8_t { Linear, SquareRoot };

/// The rate for `to_batch` that matches `rate` at `from_batch`. Both are global batches. The rules
/// hold while the batch is well below the gradient noise scale.
double scale_learning_rate(double rate, std::int64_t from_batch, std::int64_t to_batch,
                           ScalingRule rule);

struct TuneOptions {
  /// The global batches to choose from. By default they double, from 8 rows for each replica.
  std::vector<std::int64_t> batch_sizes{};
  /// The most that a replica may use. By default, on a CPU the replicas share half of the memory,
  /// and on an accelerator a batch must compile.
  std::optional<std::int64_t> max_memory_bytes{};
  /// The length of each trial run. Tuning takes about eight times as many steps.
  int trial_steps = 150;
  /// Trials are made shorter if tuning would take much longer than this.
  double max_seconds = 60;
  /// Above 0, each stage is announced on standard error.
  int verbose = 0;
  /// Called before each call to the device. What it throws cancels tuning.
  std::function<void()> between_steps{};
};

/// What `tune` measured and what it advises.
struct Tuning {
  struct Speed {
    std::int64_t batch_size = 0;
    double seconds_per_step = 0;
    double rows_per_second = 0;
    /// Of one replica: variables, one batch and working memory.
    std::int64_t memory_bytes = 0;
  };
  struct RateLoss {
    double learning_rate = 0;
    /// Not finite where training diverged.
    double loss = 0;
  };

  // The advice. `Optimizer::with_learning_rate` takes the rate and its warm-up.
  std::int64_t batch_size = 0;
  double learning_rate = 0;
  std::int64_t warmup_steps = 0;
  int steps_per_execution = 0;
  /// A sentence for each part of the advice.
  std::vector<std::string> reasons;
  /// What could not be measured, or only in part, and why.
  std::vector<std::string> caveats;

  std::vector<Speed> speeds;
  /// The batch at which a gradient holds as much noise as signal: at the model's own weights, and
  /// after some training. The advice uses the second.
  std::optional<double> initial_noise_scale;
  std::optional<double> noise_scale;
  /// The batch of the range test and the trials.
  std::int64_t trial_batch_size = 0;
  /// One run with a rising rate. The losses are smoothed.
  std::vector<RateLoss> range_test;
  /// A short run at each rate, and its loss near the end.
  std::vector<RateLoss> trials;
  /// What tuning took.
  double seconds = 0;

  /// Tables, the advice and its reasons, for a person to read.
  std::string report() const;
  /// The members above, with null for what is missing or not finite.
  std::string to_json() const;
  /// Charts of the measurements.
  std::string to_svg() const;
};

/// Measures a compiled model on its device and advises how to train it. The batches of a dataset
/// are cut anew. It changes no variable and uses up no data, also if it throws; a model that is not
/// built gets its weights. Of several hosts, each must call it, and all get the same answer.
Tuning tune(Model& model, const Data& data, const TuneOptions& options = {});

}  // namespace lockstep
