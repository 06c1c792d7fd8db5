#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>

#include <charconv>
#include <iostream>

#include "cli/arguments.h"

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

bool is_chief(const Model& model) { return model.compile_options().strategy.is_chief(); }

RunOptions run_options(const Arguments& arguments) {
  return {.batch_size = arguments.batch_size,
          .verbose = arguments.json ? 0 : arguments.verbose.value_or(0)};
}

}  // namespace

void train(const Arguments& arguments) {
  if (!(arguments.validation_split >= 0 && arguments.validation_split < 1)) {
    throw UsageError(
        fmt::format("--validation-split: expected a share of at least 0 and below 1, got {}",
                    arguments.validation_split));
  }
  FitOptions options{.batch_size = arguments.batch_size,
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
  Model model = open_model(arguments);
  expect_loss(model, arguments);
  DataNames names = load_names(arguments);
  const Data data = read_training_data(arguments, model, names, options);
  options.callbacks = make_callbacks(arguments.callbacks, arguments.model_dir, options);

  std::string output = arguments.output;
  if (output.empty() && !arguments.model_dir.empty()) output = arguments.model_dir + "/model.keras";
  if (is_chief(model)) {
    if (!output.empty()) check_saveable(output);
    if (!arguments.history.empty()) check_writable(arguments.history);
    save_names(names, arguments, false);
    if (output.empty())
      std::cerr << "notice: the trained model will not be saved; give --output or --model-dir to "
                   "keep it\n";
  }

  const History history = naming_files(arguments, [&] { return model.fit(data, options); });
  if (!is_chief(model)) return;
  if (!output.empty()) model.save(output);
  save_names(names, arguments, true);
  if (!arguments.history.empty()) write_file(arguments.history, history.to_json());
  if (!output.empty() && options.verbose != 0) std::cout << "Saved " << output << '\n';
  report_profile(arguments, model);
}

void evaluate(const Arguments& arguments) {
  Model model = open_model(arguments);
  expect_loss(model, arguments);
  RunOptions options = run_options(arguments);
  const Data data = read_data(arguments, model, true, options);
  const Logs logs = naming_files(arguments, [&] { return model.evaluate(data, options); });
  if (!is_chief(model)) return;
  Config results = Config::object();
  for (const std::string& name : logs.names()) {
    const Array value = logs.array(name);
    results.set(
        name, value.size() == 1 ? Config(value.item()) : detail::encode(value.to_vector<double>()));
    if (!arguments.json)
      std::cout << fmt::format("{}: {:.6g}\n", name, fmt::join(value.to_vector(), " "));
  }
  if (arguments.json) std::cout << results.dump() << '\n';
  report_profile(arguments, model);
}

void predict(const Arguments& arguments) {
  Model model = open_model(arguments);
  RunOptions options = run_options(arguments);
  const Data data = read_data(arguments, model, false, options);
  const bool as_archive = arguments.output.ends_with(".npz");
  if (model.outputs().size() > 1 && !as_archive) {
    throw UsageError(fmt::format("{} has {} outputs, so --output must be an .npz", arguments.model,
                                 model.outputs().size()));
  }
  if (is_chief(model)) check_writable(arguments.output);
  const Arrays outputs = naming_files(arguments, [&] { return model.predict(data, options); });
  if (!is_chief(model)) return;
  report_profile(arguments, model);
  if (!as_archive) return save_npy(arguments.output, outputs);
  Arrays named;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string name = model.output_names().at(i);
    const bool is_taken = std::count(named.names().begin(), named.names().end(), name) > 0;
    named.add(is_taken ? fmt::format("{}_{}", name, i) : name, outputs[i]);
  }
  save_npz(arguments.output, named);
}

void explain(const Arguments& arguments) {
  Model model = open_model(arguments);
  const std::string report =
      model.explain({.batch_size = arguments.batch_size, .emit = arguments.emit});
  if (is_chief(model)) std::cout << report;
}

void summary(const Arguments& arguments) { load_model(arguments.model).summary(); }

}  // namespace lockstep::cli
