#pragma once

#include "cli/arguments.h"
#include "cli/data_shapes.h"

namespace lockstep::cli {

enum class Purpose : std::uint8_t { Training, Validation, Evaluation, Prediction };

/// Opens the files of each format as the model and the options ask.
struct DataFiles {
  const Arguments& arguments;
  ModelShapes model;
  /// Those that are known are used, and those that are found are kept.
  DataNames& names;

  Element npz(const std::string& path) const;
  Dataset npy(const std::string& path, Purpose purpose) const;
  Dataset csv(const std::string& path, Purpose purpose) const;
  Dataset images(const std::string& path, Purpose purpose) const;
  Dataset tfrecords(const std::string& path, Purpose purpose, const InterleaveOptions& files) const;

 private:
  /// The shape of an input, with --image-size if there is one.
  Shape sized(const Shape& input) const;
  void keep_labels(const std::vector<std::string>& labels, const std::string& path,
                   Purpose purpose) const;
};

}  // namespace lockstep::cli
