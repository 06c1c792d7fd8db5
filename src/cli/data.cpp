#include <fmt/format.h>
#include <algorithm>

#include <cmath>

#include "cli/data_files.h"

// From the rows of files to the batches of a command.
namespace lockstep::cli {
namespace {

struct Rows {
  DataFormat format;
  Dataset dataset;
};

Rows open_rows(const DataFiles& files, const std::string& path, Purpose purpose,
               bool mixes_files = false) {
  constexpr int kFilesAtOnce = 16;
  switch (const DataFormat format = data_format(path)) {
    case DataFormat::Npy: return {format, files.npy(path, purpose)};
    case DataFormat::Csv: return {format, files.csv(path, purpose)};
    case DataFormat::Images: return {format, files.images(path, purpose)};
    case DataFormat::TfRecord:
      return {format, files.tfrecords(path, purpose,
                                      mixes_files ? InterleaveOptions{.cycle_length = kFilesAtOnce,
                                                                      .shuffle = ShuffleOptions()}
                                                  : InterleaveOptions{.cycle_length = 1})};
    case DataFormat::Npz: break;
  }
  const Element arrays = files.npz(path);
  return {DataFormat::Npz, Dataset::from_arrays(arrays.x, arrays.y, arrays.sample_weight)};
}

/// TFRecords can't be read in any order, so a buffer of about 4 MB mixes them.
std::int64_t shuffle_buffer(const DataFiles& files, const Rows& rows) {
  if (rows.format != DataFormat::TfRecord) return std::max<std::int64_t>(rows.dataset.size(), 1);
  std::int64_t bytes = 1;
  for (const ArraySpec& input : rows.dataset.element_spec().x) bytes += 4 * input.shape.elements();
  return files.arguments.reading.shuffle_buffer.value_or(
      std::clamp<std::int64_t>((4 << 20) / bytes, 1000, 10'000));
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
  const bool waits = rows.format == DataFormat::Images || files.arguments.data.starts_with("gs://");
  return waits ? batches.prefetch(kBatchesAhead) : batches;
}

/// Leaves the first rows in `rows`, and returns the others.
Rows split_off(Rows& rows, double share) {
  Dataset all = rows.dataset;
  // Images come class by class, so they are mixed first, always in the same way.
  if (rows.format == DataFormat::Images)
    all = all.shuffle(all.size(), {.seed = 0, .reshuffle_each_iteration = false});
  const std::int64_t count = all.size() >= 0 ? all.size() : all.iterate().skip(INT64_MAX);
  const auto kept = static_cast<std::int64_t>(std::floor(static_cast<double>(count) * (1 - share)));
  if (kept == 0 || kept == count) {
    throw Error(fmt::format(
        "a validation_split of {} leaves {} of {} rows for training and {} for validation", share,
        kept, count, count - kept));
  }
  rows.dataset = all.take(kept);
  return {rows.format, all.skip(kept)};
}

Data open_whole(const DataFiles& files, const std::string& path, Purpose purpose) {
  if (data_format(path) != DataFormat::Npz)
    return batches_of(files, open_rows(files, path, purpose));
  const Element arrays = files.npz(path);
  return {arrays.x, arrays.y, arrays.sample_weight};
}

}  // namespace

Data read_training_data(const Arguments& arguments, const Model& model, DataNames& names,
                        FitOptions& options) {
  const DataFiles files{arguments, ModelShapes(model), names};
  const std::string& validation = arguments.validation_data;
  if (data_format(arguments.data) == DataFormat::Npz) {
    Data data = open_whole(files, arguments.data, Purpose::Training);
    if (!validation.empty())
      options.validation_data = open_whole(files, validation, Purpose::Validation);
    return data;
  }
  const double share = std::exchange(options.validation_split, 0);
  Rows rows = open_rows(files, arguments.data, Purpose::Training, options.shuffle && share == 0);
  if (share > 0) options.validation_data = batches_of(files, split_off(rows, share));
  if (options.shuffle) rows.dataset = rows.dataset.shuffle(shuffle_buffer(files, rows));
  options.batch_size.reset();
  Data data = batches_of(files, rows, options.steps_per_epoch.has_value());
  if (!validation.empty())
    options.validation_data = batches_of(files, open_rows(files, validation, Purpose::Validation));
  return data;
}

Data read_data(const Arguments& arguments, const Model& model, bool with_targets,
               RunOptions& options) {
  const DataFormat format = data_format(arguments.data);
  const bool has_names = format == DataFormat::Csv || format == DataFormat::Images;
  DataNames names = has_names ? load_names(arguments, model) : DataNames();
  Data data = open_whole({arguments, ModelShapes(model), names}, arguments.data,
                         with_targets ? Purpose::Evaluation : Purpose::Prediction);
  if (data.dataset()) options.batch_size.reset();
  return data;
}

}  // namespace lockstep::cli
