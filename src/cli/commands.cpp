#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>

#include <cmath>
#include <iostream>

#include "cli/data_shapes.h"
#include "cli/outputs.h"
#include "cli/predictions.h"

namespace lockstep::cli {
namespace {

bool is_chief(const Model& model) { return model.compile_options().strategy.is_chief(); }

RunOptions run_options(const Arguments& arguments) {
  return {.batch_size = arguments.batch_size,
          .verbose = arguments.json ? 0 : arguments.verbose.value_or(0)};
}

/// Nothing unless the classes are to be counted: for --report, or to print a table of them.
std::optional<ClassReportOptions> class_report_options(const Arguments& arguments,
                                                       const Model& model, const DataNames& names) {
  constexpr std::int64_t kMostPrinted = 1000;
  const ModelShapes shapes(model);
  const std::optional<std::int64_t> classes = shapes.classes_of_classifier(names);
  const bool draws = !arguments.report.empty();
  if (draws && !classes)
    throw UsageError("--report is for a model whose one output tells classes apart");
  if (!classes ||
      (!draws && (arguments.json || *classes > kMostPrinted || shapes.outputs[0].shape.rank() > 1)))
    return std::nullopt;
  return ClassReportOptions{.labels = shapes.labels_of_classifier(names),
                            .threshold = shapes.outputs[0].gives_scores ? 0 : 0.5,
                            .with_matrix = draws};
}

void print_logs(const Logs& logs, bool as_json) {
  Config results = Config::object();
  for (const std::string& name : logs.names()) {
    const Array value = logs.array(name);
    results.set(
        name, value.size() == 1 ? Config(value.item()) : detail::encode(value.to_vector<double>()));
    if (!as_json) std::cout << fmt::format("{}: {:.6g}\n", name, fmt::join(value.to_vector(), " "));
  }
  if (as_json) std::cout << results.dump() << '\n';
}

}  // namespace

void evaluate(const Arguments& arguments) {
  Model model = open_model(arguments);
  expect_loss(model, arguments);
  RunOptions options = run_options(arguments);
  if (!arguments.report.empty() && lower_case_ending(arguments.report) != ".svg")
    throw UsageError("--report: expected a path that ends in .svg, got " + arguments.report);
  DataNames names;
  const Data data = read_evaluation_data(arguments, model, names, options);
  std::optional<ClassReportOptions> by_class = class_report_options(arguments, model, names);
  if (is_chief(model)) {
    expect_separate_outputs(arguments,
                            {{"--report", arguments.report}, {"--profile", trace_path(arguments)}});
    if (!arguments.report.empty()) check_writable(arguments.report);
  }
  const ClassReport report = naming_files(arguments, [&] {
    if (!by_class) return ClassReport{model.evaluate(data, options), {}, {}};
    by_class->run = options;
    return evaluate_classes(model, data, *by_class);
  });
  if (!is_chief(model)) return;
  print_logs(report.logs, arguments.json);
  if (by_class && !arguments.json) std::cout << '\n' << report.table();
  if (!arguments.report.empty()) write_file(arguments.report, report.to_svg());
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
  const std::string report = model.explain(
      {.batch_size = arguments.batch_size, .emit = arguments.emit, .estimate = arguments.estimate});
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
  std::vector<std::string> fills;
  for (size_t i = 0; i < std::min(names.missing_values.size(), names.features.size()); ++i) {
    if (!std::isnan(names.missing_values[i]))
      fills.push_back(fmt::format("{}={:.6g}", names.features[i], names.missing_values[i]));
  }
  if (!fills.empty()) std::cout << fmt::format("Missing values: {}\n", fmt::join(fills, ", "));
}

}  // namespace lockstep::cli
