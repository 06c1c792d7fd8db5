#pragma once

#include "train/batch_stream.h"
#include "train/callback_list.h"

namespace lockstep {

/// The loop under an epoch, an evaluation and a prediction: it feeds groups of batches to the
/// device.
struct StepLoop {
  Model& model;
  Phase phase;
  const CallbackList& callbacks;
  /// The training steps of the run so far.
  int64_t total_steps = 0;
  /// Sees the logs of each call to the device.
  std::function<void(const Logs&)> collect{};

  /// The steps that `run` took, and the logs of the last.
  int64_t steps = 0;
  Logs logs{};
  double input_wait_seconds = 0;

  /// Resets the metrics, then runs until the data ends, `limit` is reached, or training is stopped.
  void run(BatchStream& batches, std::optional<int64_t> limit);
};

/// Runs the test step over one pass, between the callbacks' test hooks.
Logs run_evaluation(Model& model, const Dataset& batches, std::optional<int64_t> limit,
                    const CallbackList& callbacks);

/// Throws unless a loop over `batches` would end. Returns its steps, or kUnknown.
int64_t expected_steps(const Dataset& batches, std::optional<int64_t> limit,
                       std::string_view option);

}  // namespace lockstep
