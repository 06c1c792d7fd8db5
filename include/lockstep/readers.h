#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/dataset.h"

// Datasets of the rows in files, local or in gs://, whose memory does not grow with the data. Each
// still needs `batch`. docs/readers.md has the rules of each format.
namespace lockstep {

enum class DataFormat : std::uint8_t { Npz, Npy, Csv, TfRecord, Images, Texts };

/// What a file, a pattern of files or a folder holds, by its name or else by its content.
DataFormat data_format(const std::string& path);

/// The rows of `.npy` files, mapped into memory a part at a time:
/// `read_npy({.x = {"x.npy"}, .y = {"y.npy"}})`.
Dataset read_npy(const Labelled<std::string>& paths);

/// A feature of a `tf.train.Example`.
struct Feature {
  std::string name;
  /// One size may be kUnknown. An image is resized to (height, width, channels). A serialized
  /// tensor keeps its own shape, which must agree with this one unless either is flat.
  Shape shape{kUnknown};
  /// What raw bytes hold. Without it, they are read only as uint8 that fills the shape.
  std::optional<DType> dtype{};
};

/// The examples in the TFRecord files that match a pattern, compressed or not. By default the
/// files follow one another in the order of their names.
Dataset read_tfrecords(const std::string& pattern, const Labelled<Feature>& features,
                       const InterleaveOptions& files = {.cycle_length = 1});
/// The same examples, as rows that can be read in any order, so that `rows.shuffle(rows.size())`
/// mixes them fully. It reads the files once to find the records and to check their images.
/// Compressed files and those in a bucket are copied to a temporary file.
Dataset index_tfrecords(const std::string& pattern, const Labelled<Feature>& features);
/// The names in the first example.
std::vector<std::string> tfrecord_features(const std::string& pattern);
/// Those among them whose bytes are neither an image nor a serialized tensor.
std::vector<std::string> tfrecord_raw_features(const std::string& pattern);

/// Rows, and the names that belong to them.
struct NamedRows {
  Dataset rows;
  /// The name of each class, by its number. Empty if the targets are numbers already.
  std::vector<std::string> labels{};
  /// For a CSV, the column of each value in x.
  std::vector<std::string> features{};
  /// For a CSV: it was found to have no header, so its first row is data.
  bool lacks_header = false;
  /// For images or texts without targets, the path of each row.
  std::vector<std::string> files{};
  /// For a CSV: what stands in for a missing value of each of `features`, or NaN. Empty if none.
  std::vector<double> missing_values{};
  /// For a CSV: the columns that no input took.
  std::vector<std::string> unused{};
  /// For a CSV: those of `features` that were not asked for by name, and look like ids.
  std::vector<std::string> ids{};
  /// The cells of each of `CsvOptions::kept`, under its name in the file. They are in memory.
  Arrays kept{};
};

struct ImageOptions {
  std::int64_t height = 256;
  std::int64_t width = 256;
  /// 1 for grey, 3 for RGB, 4 with alpha.
  int channels = 3;
  /// Numbers the classes as an earlier reading did. By default, the sorted folder names.
  std::vector<std::string> labels{};
  /// Without targets, the images may lie anywhere in the folder, and the path may also be that of
  /// one image, or a pattern.
  bool with_targets = true;
  /// Reads every image at once, so that a damaged one is an error now and not during training.
  bool check_first = true;
};

/// The JPEG, PNG, BMP, GIF and WebP files in a folder for each class, known by their content. x is
/// float32 from 0 to 255, y the class.
NamedRows read_images(const std::string& folder, const ImageOptions& options = {});

/// UTF-8 without the spaces around it, and in Unicode's NFC.
std::string tidy_text(std::string_view text);

struct TextFolderOptions {
  /// As for images.
  std::vector<std::string> labels{};
  bool with_targets = true;
  /// Of the files without a byte order mark.
  std::string encoding = "UTF-8";
  /// Whether texts are taken as they were typed, and not through `tidy_text`.
  bool is_verbatim = false;
};

/// The `.txt` files in a folder for each class. x is a file's text, of shape (1), and y the class.
NamedRows read_texts(const std::string& folder, const TextFolderOptions& options = {});

/// One array of x, with a value from each of its columns.
struct CsvInput {
  /// An input of one column takes that of this name, if there is one.
  std::string name{};
  /// Float32, Int64 or String.
  DType dtype = DType::Float32;
  /// kUnknown takes all that the others leave.
  std::int64_t columns = 1;
  /// Whether texts are taken as they were typed, and not through `tidy_text`.
  bool is_verbatim = false;
};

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

  /// Of a file without a byte order mark, by a name that `iconv -l` lists.
  std::string encoding = "UTF-8";
  /// Makes it an error if one of `ignored` is not there.
  bool ignored_must_exist = false;

  /// The arrays of x, which share out the features. Those that find no column of their name take
  /// the others: one may take them all, and several take `features` in order. By default, one of
  /// float32 takes all.
  std::vector<CsvInput> inputs{};
  /// "mean" or "median": that of its column stands in for a missing feature.
  std::string missing_statistic{};
  /// What an earlier reading came to. It overrules the other two ways.
  std::vector<double> missing_values{};
  /// Columns whose cells are wanted as they were typed. They are features only if need be.
  std::vector<std::string> kept{};
  /// True for each row that must not count in `missing_statistic`, as those for validation.
  std::vector<bool> held_out{};
};

/// Reads and checks the whole file, gzipped or not, and keeps its values in a temporary file. One
/// error lists all that is wrong with it.
NamedRows read_csv(const std::string& path, const CsvOptions& options = {});

}  // namespace lockstep
