#pragma once

#include "cli/arguments.h"
#include "cli/data_shapes.h"

namespace lockstep::cli {

enum class Purpose : std::uint8_t { Training, Validation, Evaluation, Prediction };

constexpr bool is_for_fit(Purpose purpose) {
  return purpose == Purpose::Training || purpose == Purpose::Validation;
}

/// Opens the files of each format as the model and the options ask.
struct DataFiles {
  const Arguments& arguments;
  ModelShapes model;
  /// Those that are known are used, and those that are found are kept.
  DataNames& names;

  Element npz(const std::string& path, Purpose purpose) const;
  Dataset npy(const std::string& path, Purpose purpose) const;
  Dataset csv(const std::string& path, Purpose purpose) const;
  NamedRows images(const std::string& path, Purpose purpose) const;
  /// `files` is for when they are read as a stream.
  Dataset tfrecords(const std::string& path, Purpose purpose, const InterleaveOptions& files) const;

 private:
  /// Which of these arrays are x, y and the weights. Throws if one is left over.
  Labelled<std::string> choose_arrays(const std::string& path,
                                      const std::vector<std::string>& stored,
                                      Purpose purpose) const;
  /// The shape of an input, with --image-size if there is one.
  Shape sized(const Shape& input) const;
  void keep_labels(const std::vector<std::string>& labels, const std::string& path,
                   Purpose purpose) const;
};

/// The first few, for a message.
std::string some_of(const std::vector<std::string>& names);

}  // namespace lockstep::cli
