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
  /// Of a CSV, images or texts.
  NamedRows named_rows(const std::string& path, DataFormat format, Purpose purpose) const;
  /// `files` is for when they are read as a stream.
  Dataset tfrecords(const std::string& path, Purpose purpose, const InterleaveOptions& files) const;

 private:
  NamedRows csv(const std::string& path, Purpose purpose) const;
  NamedRows images(const std::string& path, Purpose purpose) const;
  NamedRows texts(const std::string& path, Purpose purpose) const;
  /// Says where the names came from, if the file did not fit them.
  NamedRows using_names(Purpose purpose, const std::function<NamedRows()>& read) const;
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
