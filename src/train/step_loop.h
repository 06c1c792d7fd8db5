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

  /// The steps so far, and the logs of the last. `run` carries on from them.
  int64_t steps = 0;
  Logs logs{};
  double input_wait_seconds = 0;
  /// How far into its pass the last step's batch was.
  int64_t position = 0;

  /// Runs before each call to the device and after the last, unless training is stopped. It gets
  /// the signal that any host has caught, or 0.
  std::function<void(int signal)> between_calls{};
  /// If positive, a call ends whenever `total_steps` reaches a multiple of it.
  int64_t period = 0;

  /// Runs until the data ends, `limit` is reached, or training is stopped. The metrics are reset
  /// before step 0.
  void run(BatchStream& batches, std::optional<int64_t> limit);
};

/// Runs the test step over one pass, between the callbacks' test hooks.
Logs run_evaluation(Model& model, const Dataset& batches, std::optional<int64_t> limit,
                    const CallbackList& callbacks,
                    const std::function<void(int signal)>& between_calls = {});

/// Throws unless a loop over `batches` would end. Returns its steps, or kUnknown.
int64_t expected_steps(const Dataset& batches, std::optional<int64_t> limit,
                       std::string_view option);

}  // namespace lockstep
