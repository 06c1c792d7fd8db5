#include "cli/data_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>

#include <iostream>

namespace lockstep::cli {
namespace {

std::optional<char> character_of(const std::string& value, const char* option) {
  if (value.empty()) return std::nullopt;
  if (value == "tab" || value == "\\t") return '\t';
  if (value.size() > 1)
    throw UsageError(fmt::format("{}: expected one character, got \"{}\"", option, value));
  return value[0];
}

/// Says where the names came from, if the file did not fit them.
template <class Read>
NamedRows using_names(const DataNames& names, Purpose purpose, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (names.file.empty() || (message.find("among the labels") == std::string::npos &&
                               message.find("column is named") == std::string::npos))
      throw;
    throw Error(fmt::format("{}. The model's names are in {}{}", message, names.file,
                            purpose == Purpose::Training ? "; --new-labels sets them aside" : ""));
  }
}

}  // namespace

std::string some_of(const std::vector<std::string>& names) {
  constexpr std::ptrdiff_t kMost = 30;
  const auto end = names.begin() + std::min(kMost, std::ssize(names));
  return fmt::format("{}{}", fmt::join(names.begin(), end, ", "),
                     end == names.end() ? "" : ", ...");
}

Dataset DataFiles::csv(const std::string& path, Purpose purpose) const {
  const DataArguments& given = arguments.reading;
  const bool is_chosen = purpose != Purpose::Validation && !given.features.empty();
  CsvOptions options{
      .targets = given.targets.empty() ? names.targets : given.targets,
      .features = is_chosen || names.features.empty() ? given.features : names.features,
      .ignored = given.ignored,
      .sample_weight = given.sample_weight,
      .labels = names.labels,
      .class_count = model.outputs.size() == 1 ? model.outputs[0].classes : std::nullopt,
      .missing_value = given.missing_value,
      .separator = character_of(given.separator, "--separator"),
      .decimal_mark = character_of(given.decimal_mark, "--decimal-mark"),
      .header_line = given.header_line,
      // Later files may lack the columns that training left out.
      .ignored_must_exist = purpose == Purpose::Training && names.features.empty()};
  if (!given.encoding.empty()) options.encoding = given.encoding;
  if (purpose == Purpose::Prediction) {
    if (options.features.empty()) {
      options.ignored.insert(options.ignored.end(), options.targets.begin(), options.targets.end());
      if (!given.sample_weight.empty()) options.ignored.push_back(given.sample_weight);
    }
    options.targets.clear();
    options.sample_weight.clear();
  } else if (options.targets.empty()) {
    throw UsageError(fmt::format("{} is read as CSV, so name the column of y with --target", path));
  }
  if (model.inputs.size() > 1)
    throw Error(fmt::format("a CSV feeds one input, but the model has {}", model.inputs.size()));

  const NamedRows table = using_names(names, purpose, [&] { return read_csv(path, options); });
  if (!model.inputs.empty() && !fills(std::ssize(table.features), model.inputs[0].shape)) {
    throw Error(fmt::format(
        "{} has {} columns of features, but the model takes rows of shape {}. They are: {}. Choose "
        "with --features or --ignore",
        path, table.features.size(), to_string(model.inputs[0].shape), some_of(table.features)));
  }
  if (table.lacks_header) {
    std::cerr << "notice: " << path
              << " seems to have no header, so its first row is data (--header-line)\n";
  }
  names.features = table.features;
  if (purpose != Purpose::Prediction) names.targets = options.targets;
  keep_labels(table.labels, path, purpose);
  return table.rows;
}

Shape DataFiles::sized(const Shape& input) const {
  const std::vector<std::int64_t>& size = arguments.reading.image_size;
  if (size.empty()) return input;
  if (size.size() != 2) throw UsageError("--image-size: expected HEIGHT,WIDTH");
  const bool is_flat = input.rank() == 1 && input[0] > 0;
  return {size[0], size[1],
          is_flat             ? input[0] / (size[0] * size[1])
          : input.rank() == 3 ? input[2]
                              : 1};
}

NamedRows DataFiles::images(const std::string& path, Purpose purpose) const {
  const Shape input = model.inputs.empty() ? Shape{kUnknown, kUnknown, 3} : model.inputs[0].shape;
  Shape shape = sized(input);
  if (shape.rank() == 2) shape.push_back(1);
  if (model.inputs.size() > 1 || shape.rank() != 3 || shape[0] < 0 || shape[1] < 0) {
    throw Error(fmt::format(
        "{} is read as images, which feed one input of (height, width, channels), but the model "
        "takes {}. If that leaves their size open, give --image-size",
        path, model.inputs.size() > 1 ? "several" : to_string(input)));
  }
  NamedRows found = using_names(names, purpose, [&] {
    return read_images(path, {.height = shape[0],
                              .width = shape[1],
                              .channels = static_cast<int>(shape[2]),
                              .labels = names.labels,
                              .with_targets = purpose != Purpose::Prediction,
                              .check_first = is_for_fit(purpose)});
  });
  keep_labels(found.labels, path, purpose);
  return found;
}

// Numbering a file's own labels is right only if it has all the classes, or if it trains the model.
void DataFiles::keep_labels(const std::vector<std::string>& labels, const std::string& path,
                            Purpose purpose) const {
  if (labels.empty()) return;
  const bool are_new = std::exchange(names.labels, labels).empty();
  if (model.outputs.size() != 1 || model.outputs[0].shape.empty()) return;
  const std::int64_t classes = std::max<std::int64_t>(model.outputs[0].shape.back(), 2);
  const std::string counts = fmt::format("{} has {} labels ({}), but the model has {} classes",
                                         path, labels.size(), some_of(labels), classes);
  if (std::ssize(labels) > classes) throw Error(counts);
  if (!are_new || std::ssize(labels) == classes) return;
  if (purpose != Purpose::Training) {
    throw Error(counts +
                ", and no label names were saved with it. Give them in the order of its "
                "classes, as a JSON list, with --labels FILE");
  }
  std::cerr << "notice: " << counts << '\n';
}

}  // namespace lockstep::cli
