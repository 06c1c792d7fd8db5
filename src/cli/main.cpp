#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <utility>

#include "cli/arguments.h"

namespace lockstep::cli {
namespace {

constexpr int kFailedRun = 1;
constexpr int kBadUsage = 2;
constexpr int kSignalled = 128;

CLI::Validator at_least(int minimum) {
  return CLI::Validator(
      [=](const std::string& text) {
        int value = 0;
        const bool fits = CLI::detail::lexical_cast(text, value) && value >= minimum;
        return fits ? ""
                    : "expected a whole number of at least " + std::to_string(minimum) + ", got " +
                          text;
      },
      "");
}

void add_device_options(CLI::App& command, Arguments& arguments) {
  command
      .add_option("--device", arguments.device, "cpu, reference, tpu, cuda, xla-cpu or pjrt:PATH")
      ->capture_default_str();
  command
      .add_option("--replicas", arguments.strategy.replicas,
                  "In this process; by default, the fastest setting")
      ->check(at_least(1));
  command
      .add_option("--shard", arguments.strategy.shard,
                  "What the replicas divide to save memory; auto takes the least that fits")
      ->check(CLI::IsMember({"auto", "none", "optimizer", "weights"}))
      ->capture_default_str();
  command
      .add_option("--threads", arguments.strategy.threads,
                  "CPU threads; by default, every usable core")
      ->check(at_least(1));
  command
      .add_option("--timeout", arguments.strategy.timeout_seconds,
                  "Seconds that a host waits for the others")
      ->check(at_least(1))
      ->capture_default_str();
}

void add_step_options(CLI::App& command, Arguments& arguments) {
  add_device_options(command, arguments);
  command.add_option("--batch-size", arguments.batch_size, "The global batch")
      ->check(at_least(1))
      ->capture_default_str();
  command
      .add_option("--steps-per-execution", arguments.steps_per_execution,
                  "Steps in each call to the device")
      ->check(at_least(1));
  command.add_option("--dtype-policy", arguments.dtype_policy,
                     "float32 or mixed_bfloat16; by default, the file's");
  command
      .add_option("--matmul-precision", arguments.strategy.matmul_precision,
                  "Below highest, TPUs and GPUs may round the factors of float32 products")
      ->check(CLI::IsMember({"highest", "high", "medium"}))
      ->capture_default_str();
  command.add_flag("--remat", arguments.remat,
                   "Saves memory: the gradient computes the layers again, a stretch at a time");
}

void add_run_options(CLI::App& command, Arguments& arguments) {
  command
      .add_option("--data", arguments.data,
                  "An .npz, .npy, CSV, TFRecord pattern or folder of images or texts")
      ->required();
  add_data_options(command, arguments.reading,
                   command.get_name() == "train" || command.get_name() == "tune");
  add_step_options(command, arguments);
  command
      .add_option_function<std::vector<std::string>>(
          "--profile",
          [&](const std::vector<std::string>& files) {
            arguments.trace = files.empty() ? "" : files.back();
            arguments.strategy.profile = true;
          },
          "Prints time and GFLOP/s by layer and kernel, and writes a trace for Perfetto to FILE; "
          "by default, trace.json")
      ->expected(0, 1)
      ->type_name("[FILE]");
  command.add_flag("--debug-nans", arguments.strategy.debug_nans,
                   "Names the op and layer that make the first NaN; steps are slower");
  command.add_option("--seed", arguments.seed, "For shuffling and dropout")->capture_default_str();
  command.add_option("--verbose", arguments.verbose, "0 silent, 1 progress bar, 2 a line an epoch")
      ->check(CLI::Range(0, 2));
}

void add_objective_options(CLI::App& command, Arguments& arguments) {
  command.add_option("--loss", arguments.loss, "Replaces the file's loss");
  command.add_option("--metrics", arguments.metrics, "Replaces the file's metrics: A,B")
      ->delimiter(',')
      ->allow_extra_args(false);
}

void add_training_options(CLI::App& command, Arguments& arguments) {
  command.add_option("--epochs", arguments.epochs, "The epoch to stop after")
      ->check(at_least(0))
      ->capture_default_str();
  command.add_option("--initial-epoch", arguments.initial_epoch, "The epochs already done")
      ->check(at_least(0));
  command
      .add_option("--steps-per-epoch", arguments.steps_per_epoch,
                  "Repeats the data as needed; by default, one pass")
      ->check(at_least(1));
  CLI::Option* const validation =
      command.add_option("--validation-data", arguments.validation_data, "Like --data");
  command
      .add_option("--validation-split", arguments.validation_split,
                  "Holds out this share of the last rows")
      ->excludes(validation);
  command
      .add_option("--validation-steps", arguments.validation_steps,
                  "Validates on so many batches only")
      ->check(at_least(1));
  command.add_option("--validation-freq", arguments.validation_freq,
                     "2 for every second epoch, or a list such as 1,2,10");
  command.add_flag("--no-shuffle", arguments.no_shuffle, "Keeps the order of the rows");
  command.add_option("--optimizer", arguments.optimizer,
                     "Replaces the file's optimizer and its state");
  command.add_option("--learning-rate", arguments.learning_rate, "Replaces the optimizer's rate");
  command
      .add_option("--warmup-steps", arguments.warmup_steps,
                  "The rate rises to its value over so many steps, and then stays")
      ->check(at_least(0));
  command.add_flag("--no-nan-check", arguments.no_nan_check,
                   "Carries on when the loss or a gradient is NaN or infinite");
  CLI::Option* const folder =
      command.add_option("--model-dir", arguments.model_dir,
                         "The run's folder, local or gs://: checkpoints, the model and summaries. "
                         "The same command run again resumes");
  command
      .add_option("--checkpoint-every", arguments.checkpoint_every,
                  "In steps; by default, each epoch")
      ->check(at_least(1))
      ->needs(folder);
  command
      .add_option("--keep-checkpoints", arguments.keep_checkpoints, "How many of the newest stay")
      ->check(at_least(1))
      ->capture_default_str();
  CLI::Option* const output = command.add_option("--output", arguments.output,
                                                 "The trained model; by default, DIR/model.keras, "
                                                 "or else a free name such as NAME-trained.keras");
  command.add_flag("--no-save", arguments.no_save, "Does not save the trained model")
      ->excludes(output);
  command.add_option("--history", arguments.history, "A JSON file of each epoch's logs");
}

void add_monitor_options(CLI::App& command, CallbackArguments& arguments) {
  command
      .add_option("--early-stopping", arguments.patience,
                  "Stops after so many scores in a row that do not improve")
      ->check(at_least(0));
  command.add_flag("--restore-best", arguments.restore_best,
                   "Ends with the weights that scored best");
  command.add_option("--save-best", arguments.save_best, "Saves here whenever the score improves");
  command.add_option("--monitor", arguments.monitor,
                     "The score; by default, val_loss, or loss without validation");
  command.add_option("--monitor-mode", arguments.mode, "Which way is better")
      ->check(CLI::IsMember({"auto", "min", "max"}))
      ->capture_default_str();
  command
      .add_option("--min-delta", arguments.min_delta,
                  "The least improvement, for --early-stopping and --restore-best")
      ->check(CLI::NonNegativeNumber);
}

int run(int count, char** words) {
  CLI::App program("Trains Keras models without Python.", "lockstep");
  program.set_version_flag("--version", "lockstep " LOCKSTEP_VERSION);
  program.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  program.require_subcommand(1);
  Arguments arguments;
  const auto add_command = [&](const char* name, const char* purpose,
                               void (*action)(const Arguments&)) -> CLI::App& {
    CLI::App& command = *program.add_subcommand(name, purpose);
    command.add_option("MODEL", arguments.model, "A Keras file, or its unzipped folder")
        ->required()
        ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
    return *command.callback([&arguments, action] { action(arguments); });
  };

  CLI::App& training = add_command("train", "Trains a model", train);
  add_run_options(training, arguments);
  add_objective_options(training, arguments);
  add_training_options(training, arguments);
  add_monitor_options(training, arguments.callbacks);
  add_fine_tuning_options(training, arguments.fine_tuning);

  CLI::App& evaluation = add_command("evaluate", "Prints a model's loss and metrics", evaluate);
  add_run_options(evaluation, arguments);
  add_objective_options(evaluation, arguments);
  evaluation.add_flag("--json", arguments.json, "Prints them as JSON");
  evaluation.add_option("--report", arguments.report,
                        "Draws a classifier's confusion matrix in this SVG file");

  CLI::App& prediction = add_command("predict", "Writes a model's outputs", predict);
  add_run_options(prediction, arguments);
  prediction.add_option("--output", arguments.output, "An .npy, .npz, .csv or .tsv")->required();

  add_command("summary", "Prints a model's layers", summary);

  CLI::App& explanation =
      add_command("explain", "Shows what a training step runs, and where", explain);
  add_step_options(explanation, arguments);
  add_objective_options(explanation, arguments);
  explanation.add_option("--emit", arguments.emit, "Prints a replica's program instead")
      ->check(CLI::IsMember({"graph", "stablehlo", "kernels"}));
  CLI::Option* const topology =
      explanation.add_option("--topology", arguments.strategy.topology,
                             "Says if it fits in chips such as v5e:4x4 or h100:8, without them");
  explanation
      .add_flag("--estimate", arguments.estimate, "Leaves their compiler out, which is quick")
      ->needs(topology);

  CLI::App& tuning = add_command("tune", "Advises a batch size and a learning rate", nullptr);
  add_run_options(tuning, arguments);
  add_objective_options(tuning, arguments);
  tuning.add_option("--optimizer", arguments.optimizer,
                    "Replaces the file's optimizer and its state");
  add_tune_options(tuning, arguments, words[0]);

  CLI::App& checkup =
      *program.add_subcommand("doctor", "Lists the devices, and checks one against the reference");
  add_device_options(*checkup.callback([&] { doctor(arguments); }), arguments);

  if (count > 1 && words[1][0] != '-') {
    std::string names;
    bool is_known = false;
    for (const CLI::App* command : std::as_const(program).get_subcommands({})) {
      names += (names.empty() ? "" : ", ") + command->get_name();
      is_known = is_known || command->get_name() == words[1];
    }
    if (!is_known)
      throw UsageError("there is no command \"" + std::string(words[1]) + "\"; the commands are " +
                       names);
  }
  try {
    program.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return program.exit(error) == 0 ? 0 : kBadUsage;
  }
  return 0;
}

}  // namespace
}  // namespace lockstep::cli

int main(int count, char** words) {
  using namespace lockstep::cli;
  try {
    return run(count, words);
  } catch (const lockstep::Interrupted& interruption) {
    std::cerr << interruption.what() << '\n';
    return kSignalled + interruption.signal();
  } catch (const std::bad_alloc&) {
    // Arrays and files say what they need themselves, so this was something small.
    rusage usage{};
    ::getrusage(RUSAGE_SELF, &usage);
    std::cerr << "error: out of memory: the command needs more than the " << usage.ru_maxrss / 1024
              << " MiB that it got\n";
    return kFailedRun;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return dynamic_cast<const UsageError*>(&error) != nullptr ? kBadUsage : kFailedRun;
  }
}
