#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>

#include <iostream>

#include "cli/outputs.h"
#include "cli/predictions.h"

namespace lockstep::cli {
namespace {

bool is_chief(const Model& model) { return model.compile_options().strategy.is_chief(); }

RunOptions run_options(const Arguments& arguments) {
  return {.batch_size = arguments.batch_size,
          .verbose = arguments.json ? 0 : arguments.verbose.value_or(0)};
}

}  // namespace

void evaluate(const Arguments& arguments) {
  Model model = open_model(arguments);
  expect_loss(model, arguments);
  RunOptions options = run_options(arguments);
  const Data data = read_evaluation_data(arguments, model, options);
  if (is_chief(model)) expect_separate_outputs(arguments, {{"--profile", trace_path(arguments)}});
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
  check_prediction_format(arguments, model);
  const PredictionData rows = read_prediction_data(arguments, model, options);
  if (is_chief(model)) {
    expect_separate_outputs(arguments,
                            {{"--output", arguments.output}, {"--profile", trace_path(arguments)}});
    check_writable(arguments.output);
  }
  const Arrays outputs = naming_files(arguments, [&] { return model.predict(rows.data, options); });
  if (!is_chief(model)) return;
  report_profile(arguments, model);
  write_predictions(arguments.output, model, outputs, rows);
}

void explain(const Arguments& arguments) {
  Model model = open_model(arguments);
  const std::string report =
      model.explain({.batch_size = arguments.batch_size, .emit = arguments.emit});
  if (is_chief(model)) std::cout << report;
}

void summary(const Arguments& arguments) {
  const Model model = load_model(arguments.model);
  model.summary();
  const DataNames names = load_names(arguments, model);
  for (const auto& [title, list] :
       {std::pair("Labels", &names.labels), std::pair("Features", &names.features),
        std::pair("Targets", &names.targets)}) {
    if (!list->empty()) std::cout << fmt::format("{}: {}\n", title, fmt::join(*list, ", "));
  }
}

}  // namespace lockstep::cli
