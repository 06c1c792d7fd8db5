#include <CLI/CLI.hpp>

#include "cli/data.h"

namespace lockstep::cli {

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
           "The CSV column, TFRecord feature or .npy file of y; once for each target");
  add("--sample-weight", arguments.sample_weight, "The column, feature or .npy file of weights");
  add_list("--features", arguments.features, "The columns or features of x: A,B")->delimiter(',');
  add_list("--ignore", arguments.ignored, "CSV columns to leave out: A,B")->delimiter(',');
  CLI::Option* const labels =
      add("--labels", arguments.labels, "The label names; by default, those saved with the model");
  add("--missing-value", arguments.missing_value, "Stands in for features missing from a CSV");
  add("--separator", arguments.separator, "Of a CSV: a character, or tab; by default, detected");
  add("--decimal-mark", arguments.decimal_mark, "Of a CSV; by default, detected")
      ->check(CLI::IsMember({".", ","}));
  add("--header-line", arguments.header_line, "Of a CSV, or 0 for none; by default, detected")
      ->check(CLI::Range(0, INT32_MAX));
  add_list("--image-size", arguments.image_size, "HEIGHT,WIDTH, if the model leaves them open")
      ->delimiter(',')
      ->check(CLI::Range(1, 1 << 16));
  if (!for_training) return;
  add("--validation-target", arguments.validation_target, "The .npy file of the validation's y");
  add("--shuffle-buffer", arguments.shuffle_buffer, "The TFRecord examples to shuffle among")
      ->check(CLI::Range(1, INT32_MAX));
  command
      .add_flag("--new-labels", arguments.new_labels,
                "Takes labels and columns from the data, not from those saved with the model")
      ->group("Reading the data")
      ->excludes(labels);
}

}  // namespace lockstep::cli
