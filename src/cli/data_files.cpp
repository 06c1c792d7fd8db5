#include "cli/data_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>

#include <iostream>

namespace lockstep::cli {

std::string some_of(const std::vector<std::string>& names) {
  constexpr std::ptrdiff_t kMost = 30;
  const auto end = names.begin() + std::min(kMost, std::ssize(names));
  return fmt::format("{}{}", fmt::join(names.begin(), end, ", "),
                     end == names.end() ? "" : ", ...");
}

NamedRows DataFiles::using_names(Purpose purpose, const std::function<NamedRows()>& read) const {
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
  NamedRows found = using_names(purpose, [&] {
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

NamedRows DataFiles::texts(const std::string& path, Purpose purpose) const {
  const bool takes_text = model.inputs.empty() ||
                          (model.inputs.size() == 1 && model.inputs[0].cell_dtype == DType::String);
  if (!takes_text) {
    throw Error(fmt::format(
        "{} holds .txt files and no images, but the model does not take one input of dtype string",
        path));
  }
  TextFolderOptions options{.labels = names.labels,
                            .with_targets = purpose != Purpose::Prediction,
                            .is_verbatim = model.inputs.empty() || model.inputs[0].is_verbatim};
  if (!arguments.reading.encoding.empty()) options.encoding = arguments.reading.encoding;
  NamedRows found = using_names(purpose, [&] { return read_texts(path, options); });
  keep_labels(found.labels, path, purpose);
  return found;
}

NamedRows DataFiles::named_rows(const std::string& path, DataFormat format, Purpose purpose) const {
  if (format == DataFormat::Csv) return csv(path, purpose);
  return format == DataFormat::Images ? images(path, purpose) : texts(path, purpose);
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
