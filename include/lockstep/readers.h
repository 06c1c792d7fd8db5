#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/dataset.h"

// Datasets of the rows in files, local or in gs://, whose memory does not grow with the data. Each
// still needs `batch`. docs/data.md has the rules of each format.
namespace lockstep {

enum class DataFormat : std::uint8_t { Npz, Npy, Csv, TfRecord, Images };

/// What a file, a pattern of files or a folder holds, by its name or else by its content.
DataFormat data_format(const std::string& path);

/// The rows of `.npy` files, mapped into memory a part at a time:
/// `read_npy({.x = {"x.npy"}, .y = {"y.npy"}})`.
Dataset read_npy(const Labelled<std::string>& paths);

/// A feature of a `tf.train.Example`.
struct Feature {
  std::string name;
  /// One size may be kUnknown. A JPEG or PNG is resized to (height, width, channels).
  Shape shape{kUnknown};
  /// What raw bytes hold. By default uint8, or float32 if that is what fills the shape.
  std::optional<DType> dtype{};
};

/// The examples in the TFRecord files that match a pattern, compressed or not. By default the
/// files follow one another in the order of their names.
Dataset read_tfrecords(const std::string& pattern, const Labelled<Feature>& features,
                       const InterleaveOptions& files = {.cycle_length = 1});
/// The names in the first example.
std::vector<std::string> tfrecord_features(const std::string& pattern);

/// Rows, and the names that belong to them.
struct NamedRows {
  Dataset rows;
  /// The name of each class, by its number. Empty if the targets are numbers already.
  std::vector<std::string> labels{};
  /// For a CSV, the column of each value in x.
  std::vector<std::string> features{};
};

struct ImageOptions {
  std::int64_t height = 256;
  std::int64_t width = 256;
  /// 1 for grey, 3 for RGB, 4 with alpha.
  int channels = 3;
  /// Numbers the classes as an earlier reading did. By default, the sorted folder names.
  std::vector<std::string> labels{};
  /// Without targets, the images may lie anywhere in the folder.
  bool with_targets = true;
};

/// The JPEG and PNG files in a folder for each class. x is float32 from 0 to 255, y the class.
NamedRows read_images(const std::string& folder, const ImageOptions& options = {});

/// A column is given by its name in any letter case, or by its number from 1.
struct CsvOptions {
  /// The columns of y. One alone may hold text labels.
  std::vector<std::string> targets{};
  /// The columns of x, in this order. By default, all that have no other use.
  std::vector<std::string> features{};
  /// Columns to leave out, if they are there.
  std::vector<std::string> ignored{};
  std::string sample_weight{};
  /// Numbers the classes as an earlier reading did. By default, the sorted labels of the file.
  std::vector<std::string> labels{};
  /// If known, it tells whether "a" and "A" are one class, and whether "3" and "4+" are labels.
  std::optional<std::int64_t> class_count{};
  /// Stands in for a missing feature, which is otherwise an error.
  std::optional<double> missing_value{};

  // These are found from the file. Where it is ambiguous, the error names the one to set.
  std::optional<char> separator{};
  std::optional<char> decimal_mark{};
  /// From 1, or 0 for a file without a header.
  std::optional<std::int64_t> header_line{};
};

/// Reads and checks the whole file, gzipped or not, and keeps its numbers in a temporary file.
NamedRows read_csv(const std::string& path, const CsvOptions& options = {});

}  // namespace lockstep
