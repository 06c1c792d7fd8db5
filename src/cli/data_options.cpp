#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <cmath>

#include "cli/arguments.h"

namespace lockstep::cli {
namespace {

void set_missing_value(DataArguments& arguments, const std::string& word) {
  if (word == "mean" || word == "median") {
    arguments.missing_statistic = word;
  } else if (double value = 0; CLI::detail::lexical_cast(word, value) && std::isfinite(value)) {
    arguments.missing_value = value;
  } else {
    throw UsageError(
        fmt::format("--missing-value: expected a number, mean or median, got \"{}\"", word));
  }
}

}  // namespace

void add_data_options(CLI::App& command, DataArguments& arguments, bool for_training) {
  const auto add = [&](const char* name, auto& value, const char* purpose) {
    return command.add_option(name, value, purpose)->group("Reading the data");
  };
  const auto add_list = [&](const char* name, auto& values, const char* purpose) {
    return add(name, values, purpose)
        ->allow_extra_args(false)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  };
  add_list("--target", arguments.targets,
           "The column, array, TFRecord feature or .npy file of y; once for each target");
  add("--sample-weight", arguments.sample_weight,
      "The column, array, feature or .npy file of weights");
  add_list("--features", arguments.features, "The columns, arrays or features of x: A,B")
      ->delimiter(',');
  add_list("--ignore", arguments.ignored, "Columns or arrays to leave out: A,B")->delimiter(',');
  CLI::Option* const labels =
      add("--labels", arguments.labels, "The label names; by default, those saved with the model");
  command
      .add_option_function<std::string>(
          "--missing-value", [&](const std::string& word) { set_missing_value(arguments, word); },
          "For features missing from a CSV: a number, mean or median; by default, what training "
          "used")
      ->group("Reading the data");
  add("--separator", arguments.separator, "Of a CSV: a character, or tab; by default, detected");
  add("--decimal-mark", arguments.decimal_mark, "Of a CSV; by default, detected")
      ->check(CLI::IsMember({".", ","}));
  add("--header-line", arguments.header_line, "Of a CSV, or 0 for none; by default, detected")
      ->check(CLI::Range(0, INT32_MAX));
  add("--encoding", arguments.encoding,
      "Of a CSV or texts without a BOM, such as windows-1252; by default, UTF-8");
  add_list("--raw-dtype", arguments.raw_dtypes,
           "What the raw bytes of TFRecord features hold: float32, or A=int16,B=float64")
      ->delimiter(',');
  add_list("--image-size", arguments.image_size, "HEIGHT,WIDTH, if the model leaves them open")
      ->delimiter(',')
      ->check(CLI::Range(1, 1 << 16));
  if (command.get_name() == "predict") {
    add_list("--keep", arguments.kept, "Columns of a CSV to copy into the answers: A,B")
        ->delimiter(',');
  }
  if (!for_training) return;
  add("--validation-target", arguments.validation_target, "The .npy file of the validation's y");
  add("--shuffle-buffer", arguments.shuffle_buffer,
      "Reads TFRecords as a stream, and shuffles among so many; by default, all are indexed")
      ->check(CLI::Range(1, INT32_MAX));
  add("--validation-rows", arguments.validation_rows,
      "What --validation-split holds out; by default, the last, unless rows come class by class")
      ->check(CLI::IsMember({"last", "random"}));
  command
      .add_flag("--new-labels", arguments.new_labels,
                "Takes labels and columns from the data, not from those saved with the model")
      ->group("Reading the data")
      ->excludes(labels);
}

void expect_options_used(const Arguments& arguments) {
  using enum DataFormat;
  const DataArguments& given = arguments.reading;
  const std::string& validation = arguments.validation_data;
  const DataFormat format = data_format(arguments.data);
  const DataFormat other = validation.empty() ? format : data_format(validation);
  const auto has = [&](DataFormat wanted) { return format == wanted || other == wanted; };
  const auto expect = [&](bool is_given, const char* option, bool is_used, const char* purpose) {
    if (!is_given || is_used) return;
    constexpr std::array kFormats = {"an .npz", ".npy", "a CSV", "TFRecords", "images", "texts"};
    throw UsageError(fmt::format("{} is for {}, so it has no use with {}, which is read as {}",
                                 option, purpose, arguments.data,
                                 kFormats[static_cast<size_t>(format)]));
  };
  const bool has_arrays = format == Npz || (format == Npy && !file_exists(arguments.data));
  const bool has_names = has_arrays || has(Csv) || has(TfRecord);
  const char* const named = "named columns, arrays or features";
  expect(!given.targets.empty(), "--target", has_names || format == Npy, named);
  expect(!given.sample_weight.empty(), "--sample-weight", has_names || format == Npy, named);
  expect(!given.features.empty(), "--features", has_names, named);
  expect(!given.ignored.empty(), "--ignore", has_arrays || has(Csv), "named columns or arrays");
  expect(given.missing_value || !given.missing_statistic.empty(), "--missing-value", has(Csv),
         "a CSV");
  expect(!given.kept.empty(), "--keep", has(Csv), "a CSV");
  expect(!given.separator.empty(), "--separator", has(Csv), "a CSV");
  expect(!given.decimal_mark.empty(), "--decimal-mark", has(Csv), "a CSV");
  expect(given.header_line.has_value(), "--header-line", has(Csv), "a CSV");
  expect(!given.encoding.empty(), "--encoding", has(Csv) || has(Texts), "a CSV or texts");
  expect(!given.image_size.empty(), "--image-size", has(Images) || has(TfRecord), "images");
  expect(!given.raw_dtypes.empty(), "--raw-dtype", has(TfRecord), "TFRecords");
  expect(given.shuffle_buffer.has_value(), "--shuffle-buffer", has(TfRecord), "TFRecords");
  if (!given.validation_target.empty() &&
      (validation.empty() || other != Npy || !file_exists(validation)))
    throw UsageError("--validation-target has no use unless --validation-data is an .npy file");
  if (!given.validation_rows.empty() && arguments.validation_split == 0)
    throw UsageError("--validation-rows has no use without --validation-split");
}

}  // namespace lockstep::cli
