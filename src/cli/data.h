#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/lockstep.h"

namespace CLI {
class App;
}

namespace lockstep::cli {

struct Arguments;

/// How to read the files of --data and --validation-data.
struct DataArguments {
  std::vector<std::string> targets;
  std::string validation_target;
  std::string sample_weight;
  std::vector<std::string> features;
  std::vector<std::string> ignored;
  std::string labels;
  bool new_labels = false;
  std::optional<double> missing_value;
  std::string missing_statistic;
  std::vector<std::string> kept;
  std::string separator;
  std::string decimal_mark;
  std::optional<std::int64_t> header_line;
  std::string encoding;
  std::vector<std::string> raw_dtypes;
  std::vector<std::int64_t> image_size;
  std::optional<std::int64_t> shuffle_buffer;
  std::string validation_rows;
};

void add_data_options(CLI::App& command, DataArguments& arguments, bool for_training);
/// Throws if an option would have no effect on this data.
void expect_options_used(const Arguments& arguments);

/// What the numbers that a model takes and gives stand for. They are saved in its file.
struct DataNames {
  std::vector<std::string> labels;
  /// The columns of a CSV.
  std::vector<std::string> features;
  std::vector<std::string> targets;
  /// Where they were read from, if they were.
  std::string file;
  /// What stands in for a missing value of each feature, or NaN. Empty if nothing does.
  std::vector<double> missing_values{};
};

/// Those of --labels, or those saved with the model, or none.
DataNames load_names(const Arguments& arguments, const Model& model);
/// Puts them into the model's notes, so that each file of it has them.
void store_names(const DataNames& names, Model& model);
/// The file beside a model in which the first release kept its names. Empty if there is none.
std::string old_names_file(const std::string& model);

/// For a run that the first release stored, which streamed TFRecords and held out the last rows.
/// Nothing if these arguments mean the same as they did then.
std::optional<Arguments> in_first_release_order(const Arguments& arguments);

struct TrainingData {
  Data batches;
  /// The same rows once, unshuffled. Empty where `batches` are arrays.
  Data in_order{};
};
/// Sets the validation data too, and clears the options that a dataset has taken over.
TrainingData read_training_data(const Arguments& arguments, const Model& model, DataNames& names,
                                FitOptions& options);
Data read_evaluation_data(const Arguments& arguments, const Model& model, DataNames& names,
                          RunOptions& options);

struct PredictionData {
  Data data;
  DataNames names;
  /// The texts that tell which row is which: the columns of --keep, or the path of each file.
  Arrays keys;
};
PredictionData read_prediction_data(const Arguments& arguments, const Model& model,
                                    RunOptions& options);

}  // namespace lockstep::cli
