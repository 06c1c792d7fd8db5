#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/callbacks.h"
#include "cli/data.h"
#include "cli/fine_tuning.h"
#include "lockstep/lockstep.h"

namespace lockstep::cli {

/// A mistake in the command itself, rather than in a file or in the run.
struct UsageError : Error {
  using Error::Error;
};

/// The options of every command.
struct Arguments {
  std::string model;
  std::string data;
  DataArguments reading;
  std::string output;
  std::int64_t batch_size = 32;
  std::optional<int> verbose;
  bool json = false;
  std::string report;

  std::string device = "cpu";
  StrategyOptions strategy;
  std::string dtype_policy;
  bool remat = false;
  int steps_per_execution = 0;
  std::int64_t seed = 0;

  std::string optimizer;
  std::optional<double> learning_rate;
  std::int64_t warmup_steps = 0;
  std::string loss;
  std::vector<std::string> metrics;

  int epochs = 1;
  int initial_epoch = 0;
  std::optional<std::int64_t> steps_per_epoch;
  std::string validation_data;
  double validation_split = 0;
  std::optional<std::int64_t> validation_steps;
  std::string validation_freq = "1";
  bool no_shuffle = false;
  bool no_nan_check = false;
  std::string model_dir;
  std::optional<std::int64_t> checkpoint_every;
  int keep_checkpoints = FitOptions().keep_checkpoints;
  std::string history;
  bool no_save = false;
  CallbackArguments callbacks;
  FineTuningArguments fine_tuning;

  std::string emit;
  bool estimate = false;
  std::string trace;
};

void train(const Arguments& arguments);
void evaluate(const Arguments& arguments);
void predict(const Arguments& arguments);
void summary(const Arguments& arguments);
void explain(const Arguments& arguments);
void doctor(const Arguments& arguments);
/// Makes `command` the tuner. The options that it has so far are passed on to `program train`.
void add_tune_options(CLI::App& command, Arguments& arguments, const std::string& program);

Strategy open_strategy(const Arguments& arguments);

/// Empty without --profile.
std::string trace_path(const Arguments& arguments);
// These do nothing without --profile.
void check_profile(const Arguments& arguments, const Model& model);
void report_profile(const Arguments& arguments, const Model& model);

/// The model of the file, on the chosen device, with the settings that the options override.
Model open_model(const Arguments& arguments);
void expect_loss(const Model& model, const Arguments& arguments);

/// Names the files in an error of the run itself, which knows only arrays and layers.
template <class Run>
auto naming_files(const Arguments& arguments, const Run& run) {
  try {
    return run();
  } catch (const Interrupted&) {
    throw;
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    throw Error(arguments.model + " on " + arguments.data + ": " + error.what());
  }
}

}  // namespace lockstep::cli
