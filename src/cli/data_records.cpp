#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>

#include "cli/data_files.h"

// Which features of TFRecords a model gets.
namespace lockstep::cli {
namespace {

/// A feature for each input or output: those given, or the first of the usual names that is there.
Group<Feature> choose_features(const std::vector<ModelShapes::Port>& ports,
                               const std::vector<std::string>& given,
                               const std::vector<std::string>& usual, const char* option,
                               const std::vector<std::string>& stored) {
  if (!given.empty() && given.size() != ports.size()) {
    throw UsageError(fmt::format("{}: the model needs {} TFRecord features, got {}", option,
                                 ports.size(), given.size()));
  }
  Group<Feature> features;
  for (const ModelShapes::Port& port : ports) {
    std::vector<std::string> wanted = {usual[0] + "/" + port.name, port.name};
    if (ports.size() == 1) wanted.insert(wanted.begin(), usual[0]);
    if (ports.size() == 1) wanted.insert(wanted.end(), usual.begin() + 1, usual.end());
    if (!given.empty()) wanted = {given[features.size()]};
    const auto name =
        std::find_first_of(wanted.begin(), wanted.end(), stored.begin(), stored.end());
    if (name == wanted.end()) {
      throw Error(fmt::format("the examples have no feature {}; choose among {} with {}",
                              fmt::join(wanted, " or "), some_of(stored), option));
    }
    features.add({*name, port.shape});
  }
  return features;
}

/// Each of `given` is NAME=DTYPE, or a dtype for all raw features that have no other.
Labelled<Feature> with_raw_dtypes(Labelled<Feature> features, const std::vector<std::string>& given,
                                  const std::string& path) {
  if (given.empty()) return features;
  const std::vector<std::string> raw = tfrecord_raw_features(path);
  for (const std::string& entry : given) {
    const size_t sign = entry.rfind('=');
    const bool is_named = sign != std::string::npos;
    DType dtype{};
    try {
      dtype = parse_dtype(is_named ? entry.substr(sign + 1) : entry);
    } catch (const Error& error) {
      throw UsageError(fmt::format("--raw-dtype: {}", error.what()));
    }
    bool is_used = false;
    features = features.map([&](Feature feature) {
      if (std::count(raw.begin(), raw.end(), feature.name) > 0 &&
          (is_named ? feature.name == entry.substr(0, sign) : !feature.dtype)) {
        feature.dtype = dtype;
        is_used = true;
      }
      return feature;
    });
    if (!is_used) {
      throw UsageError(fmt::format(
          "--raw-dtype {} fits no feature that is read from {}. Those of raw bytes are: {}", entry,
          path, raw.empty() ? "none" : some_of(raw)));
    }
  }
  return features;
}

}  // namespace

Dataset DataFiles::tfrecords(const std::string& path, Purpose purpose,
                             const InterleaveOptions& files) const {
  const DataArguments& given = arguments.reading;
  const std::vector<std::string> stored = tfrecord_features(path);
  const auto or_one = [](std::vector<ModelShapes::Port> ports, const char* name) {
    if (ports.empty()) ports.push_back({name, {kUnknown}});
    return ports;
  };
  Labelled<Feature> features;
  features.x = choose_features(or_one(model.inputs, "x"), given.features, {"x", "image"},
                               "--features", stored)
                   .map([&](const Feature& x) {
                     return Feature{x.name, sized(x.shape)};
                   });
  if (purpose == Purpose::Prediction)
    return read_tfrecords(path, with_raw_dtypes(features, given.raw_dtypes, path), files);
  // A target may be a class or have the output's shape, which shows once it is read.
  features.y =
      choose_features(or_one(model.outputs, "y"), given.targets, {"y", "label"}, "--target", stored)
          .map([](const Feature& y) { return Feature{y.name}; });
  if (!given.sample_weight.empty()) {
    features.sample_weight = Feature{given.sample_weight};
  } else if (std::count(stored.begin(), stored.end(), "sample_weight") > 0) {
    features.sample_weight = Feature{"sample_weight"};
  }
  features = with_raw_dtypes(features, given.raw_dtypes, path);
  return is_for_fit(purpose) && !given.shuffle_buffer ? index_tfrecords(path, features)
                                                      : read_tfrecords(path, features, files);
}

}  // namespace lockstep::cli
