#include <fmt/format.h>
#include <algorithm>

#include <iostream>

#include "cli/data_split.h"
#include "cli/predictions.h"

// From the rows of files to the batches of a command.
namespace lockstep::cli {
namespace {

struct Rows {
  DataFormat format;
  Dataset dataset;
};

/// Other formats hold their classes as numbers.
bool has_names(DataFormat format) {
  return format == DataFormat::Csv || format == DataFormat::Images || format == DataFormat::Texts;
}

/// Of any format but an .npz, whose arrays the library batches itself.
Rows open_rows(const DataFiles& files, const std::string& path, Purpose purpose,
               bool mixes_files = false) {
  constexpr int kFilesAtOnce = 16;
  const DataFormat format = data_format(path);
  if (format == DataFormat::Npy) return {format, files.npy(path, purpose)};
  if (has_names(format)) return {format, files.named_rows(path, format, purpose).rows};
  return {format, files.tfrecords(path, purpose,
                                  mixes_files ? InterleaveOptions{.cycle_length = kFilesAtOnce,
                                                                  .shuffle = ShuffleOptions()}
                                              : InterleaveOptions{.cycle_length = 1})};
}

/// Stands for the first release's --shuffle-buffer, of about 4 MB.
constexpr std::int64_t kFirstReleaseBuffer = 0;

std::int64_t shuffle_buffer(const DataFiles& files, const Dataset& rows) {
  if (rows.size() >= 0) return std::max<std::int64_t>(rows.size(), 1);
  const std::int64_t given = files.arguments.reading.shuffle_buffer.value_or(kFirstReleaseBuffer);
  if (given != kFirstReleaseBuffer) return given;
  std::int64_t bytes = 1;
  for (const ArraySpec& input : rows.element_spec().x) bytes += 4 * input.shape.elements();
  return std::clamp<std::int64_t>((4 << 20) / bytes, 1000, 10'000);
}

Dataset batches_of(const DataFiles& files, const Rows& rows, bool repeats = false) {
  const std::int64_t size = files.arguments.batch_size;
  const auto is_open = [](const ModelShapes::Port& input) {
    return std::count(input.shape.begin(), input.shape.end(), kUnknown) > 0;
  };
  const bool is_ragged = rows.format == DataFormat::TfRecord &&
                         std::any_of(files.model.inputs.begin(), files.model.inputs.end(), is_open);
  Dataset batches = is_ragged ? rows.dataset.padded_batch(size) : rows.dataset.batch(size);
  if (rows.format != DataFormat::Npz && rows.format != DataFormat::Npy) {
    batches = batches.map([model = files.model, has_labels = !files.names.labels.empty()](
                              const Element& batch) { return model.conform(batch, has_labels); },
                          {.rowwise = true});
  }
  if (repeats) batches = batches.repeat();
  constexpr int kBatchesAhead = 4;
  const bool waits = rows.format == DataFormat::Images || rows.format == DataFormat::Texts ||
                     files.arguments.data.starts_with("gs://");
  return waits ? batches.prefetch(kBatchesAhead) : batches;
}

Data open_whole(const DataFiles& files, const std::string& path, Purpose purpose) {
  if (data_format(path) != DataFormat::Npz)
    return batches_of(files, open_rows(files, path, purpose));
  const Element arrays = files.npz(path, purpose);
  return {arrays.x, arrays.y, arrays.sample_weight};
}

/// Takes over the options that `fit` has for arrays.
TrainingData training_batches(const DataFiles& files, Rows rows, Split split, FitOptions& options) {
  if (split == Split::RandomSinceSorted) {
    std::cerr << "notice: the rows are sorted by class, so a random choice is held out, not the "
                 "last ones (--validation-rows)\n";
  }
  if (const double share = std::exchange(options.validation_split, 0); share > 0) {
    options.validation_data =
        batches_of(files, {rows.format, split_off(rows.dataset, share, split)});
  }
  const Dataset in_order = batches_of(files, rows);
  if (options.shuffle) rows.dataset = rows.dataset.shuffle(shuffle_buffer(files, rows.dataset));
  options.batch_size.reset();
  return {batches_of(files, rows, options.steps_per_epoch.has_value()), in_order};
}

TrainingData open_training(const DataFiles& files, FitOptions& options) {
  const std::string& path = files.arguments.data;
  const bool splits = options.validation_split > 0;
  if (data_format(path) != DataFormat::Npz) {
    const Rows rows = open_rows(files, path, Purpose::Training, options.shuffle && !splits);
    return training_batches(files, rows,
                            splits ? choose_split(files, rows.format, rows.dataset) : Split::Last,
                            options);
  }
  const Element arrays = files.npz(path, Purpose::Training);
  if (splits) {
    const Dataset rows = naming_files(files.arguments, [&] {
      return Dataset::from_arrays(arrays.x, arrays.y, arrays.sample_weight);
    });
    if (const Split split = choose_split(files, DataFormat::Npz, rows); split != Split::Last)
      return training_batches(files, {DataFormat::Npz, rows}, split, options);
  }
  return {Data(arrays.x, arrays.y, arrays.sample_weight)};
}

DataNames names_if_used(const Arguments& arguments, const Model& model, bool are_used) {
  if (are_used) return load_names(arguments, model);
  if (!arguments.reading.labels.empty())
    throw UsageError(
        fmt::format("--labels has no use with {}, which names no classes", arguments.data));
  return {};
}

}  // namespace

std::optional<Arguments> in_first_release_order(const Arguments& arguments) {
  const DataFormat format = data_format(arguments.data);
  Arguments earlier = arguments;
  DataArguments& reading = earlier.reading;
  if (format == DataFormat::Images || format == DataFormat::Texts || reading.shuffle_buffer ||
      !reading.validation_rows.empty())
    return std::nullopt;
  if (format == DataFormat::TfRecord) {
    reading.shuffle_buffer = kFirstReleaseBuffer;
  } else if (arguments.validation_split > 0) {
    reading.validation_rows = "last";
  } else {
    return std::nullopt;
  }
  return earlier;
}

TrainingData read_training_data(const Arguments& arguments, const Model& model, DataNames& names,
                                FitOptions& options) {
  expect_options_used(arguments);
  const DataFiles files{arguments, ModelShapes(model), names};
  options.slow_input_advice =
      "an .npz in memory, or smaller files on a local disk, are read sooner";
  TrainingData data = open_training(files, options);
  if (const std::string& path = arguments.validation_data; !path.empty()) {
    options.validation_data = open_whole(files, path, Purpose::Validation);
    // Without a batch size of its own, `fit` would cut arrays into its default one.
    if (!options.batch_size && !options.validation_data.dataset()) {
      const Element arrays = options.validation_data.arrays();
      options.validation_data = batches_of(
          files, {DataFormat::Npz, Dataset::from_arrays(arrays.x, arrays.y, arrays.sample_weight)});
    }
  }
  return data;
}

Data read_evaluation_data(const Arguments& arguments, const Model& model, DataNames& names,
                          RunOptions& options) {
  expect_options_used(arguments);
  names = names_if_used(arguments, model,
                        has_names(data_format(arguments.data)) || !arguments.report.empty());
  Data data =
      open_whole({arguments, ModelShapes(model), names}, arguments.data, Purpose::Evaluation);
  if (data.dataset()) options.batch_size.reset();
  return data;
}

PredictionData read_prediction_data(const Arguments& arguments, const Model& model,
                                    RunOptions& options) {
  expect_options_used(arguments);
  const DataFormat format = data_format(arguments.data);
  PredictionData read{
      {},
      names_if_used(arguments, model, has_names(format) || names_a_table(arguments.output)),
      {}};
  const DataFiles files{arguments, ModelShapes(model), read.names};
  if (has_names(format)) {
    NamedRows named = files.named_rows(arguments.data, format, Purpose::Prediction);
    read.data = batches_of(files, {format, named.rows});
    read.keys = named.kept;
    if (!named.files.empty()) read.keys.add("file", Array::of_texts(std::move(named.files)));
  } else {
    read.data = open_whole(files, arguments.data, Purpose::Prediction);
  }
  if (read.data.dataset()) options.batch_size.reset();
  return read;
}

}  // namespace lockstep::cli
