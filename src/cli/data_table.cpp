#include <fmt/format.h>
#include <algorithm>

#include <iostream>

#include "cli/data_split.h"

// Which columns of a CSV a model gets.
namespace lockstep::cli {
namespace {

std::optional<char> character_of(const std::string& value, const char* option) {
  if (value.empty()) return std::nullopt;
  if (value == "tab" || value == "\\t") return '\t';
  if (value.size() > 1)
    throw UsageError(fmt::format("{}: expected one character, got \"{}\"", option, value));
  return value[0];
}

std::vector<CsvInput> inputs_of_table(const std::vector<ModelShapes::Port>& ports) {
  std::vector<CsvInput> inputs;
  for (const ModelShapes::Port& port : ports) {
    const bool is_open = std::ranges::count(port.shape, kUnknown) > 0;
    inputs.push_back({.name = port.key,
                      .dtype = port.cell_dtype,
                      .columns = is_open ? kUnknown : port.shape.elements(),
                      .is_verbatim = port.is_verbatim});
  }
  return inputs;
}

/// A mean or a median is that of the training data, wherever that is known.
void choose_missing_values(CsvOptions& options, const DataArguments& given, const DataNames& names,
                           Purpose purpose) {
  options.missing_value = given.missing_value;
  options.missing_statistic = given.missing_statistic;
  const bool is_replaced =
      given.missing_value || (purpose == Purpose::Training && !given.missing_statistic.empty());
  if (!is_replaced) options.missing_values = names.missing_values;
}

void tell_of_table(const std::string& path, const NamedRows& table) {
  if (table.lacks_header) {
    std::cerr << "notice: " << path
              << " seems to have no header, so its first row is data (--header-line)\n";
  }
  if (!table.unused.empty()) {
    std::cerr << fmt::format("notice: the model has no input for these columns of {}: {}\n", path,
                             some_of(table.unused));
  }
  for (const std::string& name : table.ids) {
    std::cerr << fmt::format(
        "warning: the column \"{}\" of {} looks like an id, but it is a feature, since the model "
        "takes so many. Build the model without it and give --ignore, or list it in --features\n",
        name, path);
  }
}

}  // namespace

NamedRows DataFiles::csv(const std::string& path, Purpose purpose) const {
  const DataArguments& given = arguments.reading;
  const bool is_chosen = purpose != Purpose::Validation && !given.features.empty();
  CsvOptions options{
      .targets = given.targets.empty() ? names.targets : given.targets,
      .features = is_chosen || names.features.empty() ? given.features : names.features,
      .ignored = given.ignored,
      .sample_weight = given.sample_weight,
      .labels = names.labels,
      .class_count = model.outputs.size() == 1 ? model.outputs[0].classes : std::nullopt,
      .separator = character_of(given.separator, "--separator"),
      .decimal_mark = character_of(given.decimal_mark, "--decimal-mark"),
      .header_line = given.header_line,
      // Later files may lack the columns that training left out.
      .ignored_must_exist = purpose == Purpose::Training && names.features.empty(),
      .inputs = inputs_of_table(model.inputs),
      .kept = given.kept};
  if (!given.encoding.empty()) options.encoding = given.encoding;
  choose_missing_values(options, given, names, purpose);
  if (purpose == Purpose::Prediction) {
    names.targets = options.targets;
    if (options.features.empty()) {
      options.ignored.insert(options.ignored.end(), options.targets.begin(), options.targets.end());
      if (!given.sample_weight.empty()) options.ignored.push_back(given.sample_weight);
    }
    options.targets.clear();
    options.sample_weight.clear();
  } else if (options.targets.empty()) {
    throw UsageError(fmt::format("{} is read as CSV, so name the column of y with --target", path));
  }

  NamedRows table = using_names(purpose, [&] { return read_csv(path, options); });
  if (model.inputs.size() == 1 && !fills(std::ssize(table.features), model.inputs[0].shape)) {
    throw Error(fmt::format(
        "{} has {} columns of features, but the model takes rows of shape {}. They are: {}. Choose "
        "with --features or --ignore",
        path, table.features.size(), to_string(model.inputs[0].shape), some_of(table.features)));
  }
  const double share = purpose == Purpose::Training ? arguments.validation_split : 0;
  if (share > 0 && !options.missing_statistic.empty()) {
    // Which rows are held out depends on their number and their labels, so on a first reading.
    options.held_out =
        held_out_rows(table.rows.size(), share, choose_split(*this, DataFormat::Csv, table.rows));
    table = read_csv(path, options);
  }
  tell_of_table(path, table);
  names.features = table.features;
  names.missing_values = table.missing_values;
  if (purpose != Purpose::Prediction) names.targets = options.targets;
  keep_labels(table.labels, path, purpose);
  return table;
}

}  // namespace lockstep::cli
