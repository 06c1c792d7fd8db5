#include <fmt/format.h>
#include <algorithm>

#include <charconv>
#include <iostream>

#include "cli/run_record.h"

namespace lockstep::cli {
namespace {

Epochs parse_epochs(std::string_view text) {
  std::vector<int> numbers;
  for (std::string_view rest = text; !rest.empty() || numbers.empty();) {
    const std::string_view word = rest.substr(0, rest.find(','));
    int number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (error != std::errc() || end != word.data() + word.size() || number < 1) {
      throw UsageError(fmt::format(
          "--validation-freq: expected a period such as 2, or epochs such as 1,2,10; got \"{}\"",
          text));
    }
    numbers.push_back(number);
    rest.remove_prefix(std::min(rest.size(), word.size() + 1));
  }
  return text.find(',') == std::string_view::npos ? Epochs(numbers[0]) : Epochs(numbers);
}

FitOptions fit_options(const Arguments& arguments) {
  if (!(arguments.validation_split >= 0 && arguments.validation_split < 1)) {
    throw UsageError(
        fmt::format("--validation-split: expected a share of at least 0 and below 1, got {}",
                    arguments.validation_split));
  }
  return {.batch_size = arguments.batch_size,
          .epochs = arguments.epochs,
          .initial_epoch = arguments.initial_epoch,
          .steps_per_epoch = arguments.steps_per_epoch,
          .shuffle = !arguments.no_shuffle,
          .validation_split = arguments.validation_split,
          .validation_steps = arguments.validation_steps,
          .validation_freq = parse_epochs(arguments.validation_freq),
          .model_dir = arguments.model_dir,
          .checkpoint_every = arguments.checkpoint_every,
          .keep_checkpoints = arguments.keep_checkpoints,
          .verbose = arguments.verbose.value_or(kAutoVerbose)};
}

/// Empty if the model is not saved, or gets a free name.
std::string model_output(const Arguments& arguments) {
  if (!arguments.output.empty() || arguments.no_save || arguments.model_dir.empty())
    return arguments.output;
  return arguments.model_dir + "/model.keras";
}

/// What the run writes in its folder without being told to. Event files never have an old name.
std::vector<NamedPath> files_of_folder(const Arguments& arguments) {
  if (arguments.model_dir.empty()) return {};
  std::vector<NamedPath> files = {{"the run's log", arguments.model_dir + "/log.csv"},
                                  {"the run's chart", arguments.model_dir + "/curves.svg"}};
  if (arguments.output.empty() && !arguments.no_save)
    files.push_back({"the run's model", model_output(arguments)});
  if (arguments.strategy.profile && arguments.trace.empty())
    files.push_back({"the run's trace", trace_path(arguments)});
  return files;
}

void check_training_outputs(const Arguments& arguments) {
  std::vector<NamedPath> outputs = files_of_folder(arguments);
  outputs.insert(outputs.end(), {{"--output", arguments.output},
                                 {"--history", arguments.history},
                                 {"--save-best", arguments.callbacks.save_best}});
  if (arguments.model_dir.empty() || !arguments.trace.empty())
    outputs.push_back({"--profile", trace_path(arguments)});
  const std::string output = model_output(arguments);
  // A run that goes on from the model that it saved writes that again.
  const bool resumes =
      !arguments.model_dir.empty() && RunRecord::has_checkpoints(arguments.model_dir);
  expect_separate_outputs(arguments, outputs,
                          arguments.output.empty() && resumes ? "the run's model" : "--output");
  if (!arguments.no_save)
    check_saveable(output.empty() ? free_name(arguments.model, "-trained", ".keras") : output);
  if (!arguments.history.empty()) check_writable(arguments.history);
}

void train_and_save(const Arguments& arguments) {
  FitOptions options = fit_options(arguments);
  Model model = open_model(arguments);
  expect_loss(model, arguments);
  change_frozen_layers(arguments.fine_tuning, model);
  const bool writes = model.compile_options().strategy.is_chief();
  DataNames names = load_names(arguments, model);
  const TrainingData data = read_training_data(arguments, model, names, options);
  store_names(names, model);
  options.callbacks = make_callbacks(arguments.callbacks, arguments.model_dir, options);
  if (writes) check_training_outputs(arguments);
  std::optional<RunRecord> record;
  if (writes && !arguments.model_dir.empty())
    options.callbacks.emplace(options.callbacks.begin(),
                              record.emplace(arguments, files_of_folder(arguments)));

  const History history = naming_files(arguments, [&] {
    set_class_weight(arguments.fine_tuning, model, names, data, options);
    adapt_model(model, data);
    return model.fit(data.batches, options);
  });
  if (!writes) return;
  if (record) record->note_weights(model);
  std::string output = model_output(arguments);
  const bool is_named_freely = output.empty() && !arguments.no_save;
  if (!output.empty()) model.save(output);
  if (is_named_freely) output = save_under_free_name(model, arguments);
  if (!arguments.history.empty()) write_file(arguments.history, history.to_json());
  if (!output.empty() && options.verbose != 0) std::cout << "Saved " << output << '\n';
  if (is_named_freely && options.verbose == 0) std::cerr << "notice: saved " << output << '\n';
  report_profile(arguments, model);
}

bool refuses_the_data(const Error& error) {
  return std::string_view(error.what()).find("belongs to another run. the data") !=
         std::string::npos;
}

}  // namespace

void train(const Arguments& arguments) {
  try {
    train_and_save(arguments);
  } catch (const Error& error) {
    const std::optional<Arguments> earlier =
        refuses_the_data(error) ? in_first_release_order(arguments) : std::nullopt;
    if (!earlier) throw;
    std::cerr << "notice: the run had another order of rows; trying that of the first release\n";
    try {
      return train_and_save(*earlier);
    } catch (const Error& second) {
      if (!refuses_the_data(second)) throw;
    }
    throw;
  }
}

}  // namespace lockstep::cli
