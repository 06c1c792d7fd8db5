#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <iostream>

#include "cli/outputs.h"

namespace lockstep::cli {
namespace {

struct TuneArguments {
  TuneOptions options;
  std::optional<std::string> plot;
  /// The start of a `train` command: the program, the model and the options that both share.
  std::vector<std::string> training;
};

/// As a POSIX shell needs it to be one word.
std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return letter < 128 &&
           (std::isalnum(letter) != 0 || std::strchr("_-+.,:/@", letter) != nullptr);
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

/// In the working folder. It replaces an earlier plot, but no other file.
std::string default_plot(const std::string& model) {
  const std::string path = std::filesystem::path(model).stem().string() + "-tuning.svg";
  return file_exists(path) && looks_like_ours(path) ? path : free_name(model, "-tuning", ".svg");
}

void add_words(std::vector<std::string>& words, const std::string& option,
               const std::string& value) {
  if (value.starts_with('-')) return words.push_back(option + "=" + value);
  words.insert(words.end(), {option, value});
}

std::string training_command(std::vector<std::string> words, const Tuning& tuning,
                             const Arguments& arguments) {
  add_words(words, "--batch-size", std::to_string(tuning.batch_size));
  // A rate that was not tuned may belong to a schedule, which --learning-rate would replace.
  if (!tuning.trials.empty())
    add_words(words, "--learning-rate", fmt::format("{:g}", tuning.learning_rate));
  if (tuning.warmup_steps > 0)
    add_words(words, "--warmup-steps", std::to_string(tuning.warmup_steps));
  add_words(words, "--steps-per-execution", std::to_string(tuning.steps_per_execution));
  add_words(words, "--output",
            arguments.output.empty() ? free_name(arguments.model, "-trained", ".keras")
                                     : arguments.output);
  std::transform(words.begin(), words.end(), words.begin(), shell_word);
  return fmt::format("{}", fmt::join(words, " "));
}

/// Returns whether there is one. The advice is worth having even where no file can be written.
bool write_plot(const std::string& path, const Tuning& tuning) {
  try {
    if (!path.empty()) write_file(path, tuning.to_svg());
    return !path.empty();
  } catch (const Error& error) {
    std::cerr << "warning: there is no plot: " << error.what() << '\n';
    return false;
  }
}

void run_tuner(const Arguments& arguments, TuneArguments own) {
  Model model = open_model(arguments);
  expect_loss(model, arguments);
  const Strategy& strategy = model.compile_options().strategy;
  const std::string plot = own.plot.value_or(default_plot(arguments.model));
  if (strategy.is_chief()) expect_separate_outputs(arguments, {{"--plot", plot}});
  if (own.plot && !plot.empty() && strategy.is_chief()) check_writable(plot);
  DataNames names = load_names(arguments, model);
  FitOptions unused;
  TrainingData data = read_training_data(arguments, model, names, unused);
  if (data.in_order.empty()) data.in_order = data.batches;
  own.options.verbose = arguments.verbose.value_or(arguments.json ? 0 : 1);
  const Tuning tuning = naming_files(arguments, [&] {
    adapt_model(model, data);
    return tune(model, data.batches, own.options);
  });
  if (!strategy.is_chief()) return;

  const bool has_plot = write_plot(plot, tuning);
  const std::string command = training_command(own.training, tuning, arguments);
  if (arguments.json) {
    Config results = Config::parse(tuning.to_json());
    results.set("command", command);
    results.set("plot", has_plot ? Config(plot) : Config());
    std::cout << results.dump() << '\n';
    return;
  }
  std::cout << tuning.report();
  if (has_plot) std::cout << "\nPlot: " << plot << '\n';
  std::cout << (strategy.hosts() > 1 ? "\nTo train, start this on the same hosts:\n"
                                     : "\nTo train:\n")
            << command << '\n';
}

}  // namespace

void add_tune_options(CLI::App& command, Arguments& arguments, const std::string& program) {
  for (const char* advised : {"--batch-size", "--steps-per-execution"})
    command.remove_option(command.get_option(advised));
  command.add_option("--epochs", arguments.epochs, "For the command that it prints")
      ->check(CLI::Range(0, INT32_MAX));
  const std::vector<CLI::Option*> shared = command.get_options([](CLI::Option* option) {
    return option->nonpositional() && !option->check_lname("verbose");
  });

  const auto own = std::make_shared<TuneArguments>();
  command.add_option("--output", arguments.output,
                     "For that command; by default, NAME-trained.keras");
  command
      .add_option("--batch-sizes,--batch-size", own->options.batch_sizes,
                  "The global batches to choose from: A,B")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->check(CLI::Range(1, INT32_MAX));
  command.add_option("--max-memory", own->options.max_memory_bytes, "Of a replica, such as 2GiB")
      ->transform(CLI::AsSizeValue(true))
      ->check(CLI::Range(std::int64_t{1}, INT64_MAX));
  command.add_option("--trial-steps", own->options.trial_steps, "The length of each trial run")
      ->check(CLI::Range(10, INT32_MAX))
      ->capture_default_str();
  command
      .add_option("--max-seconds", own->options.max_seconds, "Shortens the trials of a slow model")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  command.add_option_function<std::string>(
      "--plot", [own](const std::string& path) { own->plot = path; },
      "An SVG file, or '' for none; by default, NAME-tuning.svg");
  command.add_flag("--json", arguments.json, "Prints everything as JSON");

  command.callback([&arguments, own, shared, program] {
    own->training = {program, "train",
                     (arguments.model.starts_with('-') ? "./" : "") + arguments.model};
    for (const CLI::Option* option : shared) {
      for (const std::string& value : option->results()) {
        if (option->get_expected_min() == 0) {
          own->training.push_back(option->get_name());
        } else {
          add_words(own->training, option->get_name(), value);
        }
      }
    }
    run_tuner(arguments, *own);
  });
}

}  // namespace lockstep::cli
