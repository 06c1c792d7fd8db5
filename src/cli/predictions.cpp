#include "cli/predictions.h"

#include <fmt/format.h>
#include <algorithm>

#include <cctype>
#include <cmath>
#include <filesystem>

#include "cli/data_shapes.h"

namespace lockstep::cli {
namespace {

Arrays with_distinct_names(const Model& model, const Arrays& outputs) {
  Arrays named;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string name = model.output_names().at(i);
    const bool is_taken = std::count(named.names().begin(), named.names().end(), name) > 0;
    named.add(is_taken ? fmt::format("{}_{}", name, i) : name, outputs[i]);
  }
  return named;
}

struct TableColumn {
  std::string heading;
  std::function<std::string(std::int64_t row)> cell;
};

bool is_negative_number(const std::string& text) {
  return text.starts_with('-') && text.find_first_not_of("0123456789.,", 1) == std::string::npos;
}

/// An apostrophe keeps a spreadsheet from running a name as a formula.
std::string text_cell(std::string text, char separator) {
  const size_t start = text.find_first_not_of(' ');
  if (start != std::string::npos && text.find_first_of("=+-@\t\r") == start &&
      !is_negative_number(text))
    text.insert(0, "'");
  if (text.find_first_of(std::string("\"\r\n") + separator) == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

/// A column for each value of a row, under `headings` if those are as many.
void add_value_columns(std::vector<TableColumn>& columns, const std::string& name,
                       const Array& output, const std::vector<std::string>& headings) {
  const std::int64_t width = output.size() / output.shape()[0];
  const Array values = output.astype(is_float(output.dtype()) ? DType::Float32 : DType::Int64);
  for (std::int64_t i = 0; i < width; ++i) {
    columns.push_back({std::ssize(headings) == width ? headings[i]
                       : width == 1                  ? name
                                                     : fmt::format("{}_{}", name, i),
                       [=](std::int64_t row) {
                         const std::int64_t at = row * width + i;
                         return is_float(values.dtype())
                                    ? fmt::to_string(values.data<float>()[at])
                                    : fmt::to_string(values.data<std::int64_t>()[at]);
                       }});
  }
}

/// A single value is that of the second class, and tells that of the first.
Array scores_of_each_class(const Array& output, bool gives_scores) {
  if (output.size() != output.shape()[0]) return output.astype(DType::Float32);
  std::vector<float> scores;
  for (const float second : output.to_vector())
    scores.insert(scores.end(), {gives_scores ? -second : 1 - second, second});
  return {scores, {output.shape()[0], 2}};
}

/// The likeliest label, then the model's value for each.
void add_class_columns(std::vector<TableColumn>& columns, const Array& scores,
                       const std::vector<std::string>& labels, const std::string& target,
                       char separator) {
  const std::int64_t width = std::ssize(labels);
  columns.push_back({target, [=](std::int64_t row) {
                       const float* const first = scores.data<float>() + row * width;
                       if (std::any_of(first, first + width, [](float x) { return std::isnan(x); }))
                         return std::string();
                       return text_cell(labels[std::max_element(first, first + width) - first],
                                        separator);
                     }});
  std::vector<std::string> headings;
  for (const std::string& label : labels) headings.push_back(target + "=" + label);
  add_value_columns(columns, target, scores, headings);
}

std::string prediction_table(const Model& model, const Arrays& outputs, const PredictionData& rows,
                             char separator) {
  const std::int64_t count = outputs[0].shape().empty() ? 0 : outputs[0].shape()[0];
  for (const Array& output : outputs) {
    if (count > 0 && !output.shape().empty() && output.shape()[0] == count &&
        (rows.keys.empty() || rows.keys[0].size() == count))
      continue;
    throw Error(fmt::format("an output of shape {} has no row for each input; write an .npz",
                            to_string(output.shape())));
  }
  std::vector<TableColumn> columns;
  for (size_t i = 0; i < rows.keys.size(); ++i) {
    columns.push_back({rows.keys.names()[i], [cells = rows.keys[i], separator](std::int64_t row) {
                         return text_cell(cells.texts()[row], separator);
                       }});
  }
  const ModelShapes shapes(model);
  const bool is_alone = outputs.size() == 1 && shapes.outputs.size() == 1;
  const std::vector<std::string> labels = shapes.labels_of_classifier(rows.names);
  if (!labels.empty() && outputs[0].shape().rank() <= 2) {
    add_class_columns(columns, scores_of_each_class(outputs[0], shapes.outputs[0].gives_scores),
                      labels, rows.names.targets.size() == 1 ? rows.names.targets[0] : "label",
                      separator);
  } else {
    const Arrays named = with_distinct_names(model, outputs);
    for (size_t i = 0; i < named.size(); ++i) {
      add_value_columns(columns, named.names()[i], named[i],
                        is_alone ? rows.names.targets : std::vector<std::string>());
    }
  }
  // The true value may be among those that are kept.
  for (size_t i = rows.keys.size(); i < columns.size(); ++i) {
    if (std::ranges::count(rows.keys.names(), columns[i].heading) > 0)
      columns[i].heading.insert(0, "predicted ");
  }
  std::string table;
  for (std::int64_t row = -1; row < count; ++row) {
    for (const TableColumn& column : columns) {
      table += row < 0 ? text_cell(column.heading, separator) : column.cell(row);
      table += &column == &columns.back() ? '\n' : separator;
    }
  }
  return table;
}

}  // namespace

std::string lower_case_ending(const std::string& path) {
  std::string ending = std::filesystem::path(path).extension();
  for (char& letter : ending)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return ending;
}

bool names_a_table(const std::string& path) {
  return lower_case_ending(path) == ".csv" || lower_case_ending(path) == ".tsv";
}

void check_prediction_format(const Arguments& arguments, const Model& model) {
  const std::string ending = lower_case_ending(arguments.output);
  if (!arguments.reading.kept.empty() && !names_a_table(arguments.output))
    throw UsageError("--keep has no use unless --output is a .csv or .tsv");
  if (ending == ".npz" || names_a_table(arguments.output)) return;
  if (ending != ".npy" && !ending.empty()) {
    throw UsageError(
        fmt::format("--output: expected a path that ends in .npy, .npz, .csv or .tsv, got {}",
                    arguments.output));
  }
  if (model.outputs().size() > 1) {
    throw UsageError(fmt::format("{} has {} outputs, so --output must be an .npz or a .csv",
                                 arguments.model, model.outputs().size()));
  }
}

void write_predictions(const std::string& path, const Model& model, const Arrays& outputs,
                       const PredictionData& rows) {
  const std::string ending = lower_case_ending(path);
  if (ending == ".npz") return save_npz(path, with_distinct_names(model, outputs));
  if (!names_a_table(path)) return save_npy(path, outputs);
  write_file(path, prediction_table(model, outputs, rows, ending == ".tsv" ? '\t' : ','));
}

}  // namespace lockstep::cli
