#include <fmt/format.h>
#include <algorithm>

#include <filesystem>

#include "cli/data_files.h"

// Which arrays of an .npz, or of a folder of .npy files, a model gets.
namespace lockstep::cli {
namespace {

bool is_among(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

/// The array named `role`, or those named `role/NAME`.
Group<std::string> arrays_for(const std::vector<std::string>& stored, const std::string& role) {
  if (is_among(stored, role)) return role;
  Group<std::string> found;
  for (const std::string& name : stored) {
    if (name.starts_with(role + "/")) found.add(name.substr(role.size() + 1), name);
  }
  return found;
}

/// As an .npz would name them.
std::vector<std::string> arrays_in(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  for (const std::string part : {"", "x/", "y/", "sample_weight/"}) {
    for (const std::string& path : match_files(folder / (part + "*.npy")))
      names.push_back(part + std::filesystem::path(path).stem().string());
  }
  return names;
}

/// Among several, each is known by its name, so one of another name would go unread.
void expect_ports(const std::string& path, const Group<std::string>& arrays,
                  const std::vector<ModelShapes::Port>& ports, const char* kind) {
  if (arrays.names().empty() || ports.empty() || arrays.size() <= ports.size()) return;
  throw Error(fmt::format("{} has the arrays {}, but the model has only {} {}", path,
                          some_of(arrays.items()), ports.size(), kind));
}

}  // namespace

Labelled<std::string> DataFiles::choose_arrays(const std::string& path,
                                               const std::vector<std::string>& stored,
                                               Purpose purpose) const {
  // Beside data of another format, the options name the columns or files of that.
  const auto has_arrays = [](const std::string& data) {
    const DataFormat format = data_format(data);
    return format == DataFormat::Npz || (format == DataFormat::Npy && !file_exists(data));
  };
  DataArguments given = has_arrays(arguments.data) ? arguments.reading : DataArguments();
  if (const std::string& other = arguments.validation_data; !other.empty() && !has_arrays(other)) {
    const DataFormat format = data_format(other);
    const auto is_theirs = [&](const std::string& name) {
      return (format == DataFormat::Csv || format == DataFormat::TfRecord) &&
             !is_among(stored, name);
    };
    for (auto* list : {&given.targets, &given.features, &given.ignored})
      std::erase_if(*list, is_theirs);
    if (is_theirs(given.sample_weight)) given.sample_weight.clear();
  }
  const auto expect_stored = [&](const std::vector<std::string>& wanted, const char* option) {
    for (const std::string& name : wanted) {
      if (is_among(stored, name)) continue;
      throw Error(fmt::format("{} has no array named {} ({}); it holds: {}", path, name, option,
                              some_of(stored)));
    }
  };
  if (purpose == Purpose::Training) expect_stored(given.ignored, "--ignore");
  std::vector<std::string> left = stored;
  std::erase_if(left, [&](const std::string& name) { return is_among(given.ignored, name); });
  const auto choose = [&](const std::vector<std::string>& wanted, const char* option,
                          const std::string& role) {
    if (wanted.empty()) return arrays_for(left, role);
    if (role == "x" || purpose != Purpose::Prediction) expect_stored(wanted, option);
    return Group<std::string>(wanted);
  };
  std::vector<std::string> weights;
  if (!given.sample_weight.empty()) weights.push_back(given.sample_weight);
  Labelled<std::string> chosen{choose(given.features, "--features", "x"),
                               choose(given.targets, "--target", "y"),
                               choose(weights, "--sample-weight", "sample_weight")};
  if (chosen.x.empty()) expect_stored({"x"}, "choose another with --features");
  chosen.for_each([&](const std::string& name) { std::erase(left, name); });
  // A prediction depends on inputs alone, so other arrays may lie beside them.
  if (purpose == Purpose::Prediction)
    std::erase_if(left, [](const std::string& name) { return !name.starts_with("x/"); });
  if (!left.empty() && given.features.empty() && given.targets.empty() && weights.empty()) {
    throw Error(fmt::format(
        "{} holds arrays of no known use: {}. Name them x, y or sample_weight, choose with "
        "--features, --target and --sample-weight, or leave them out with --ignore",
        path, some_of(left)));
  }
  expect_ports(path, chosen.x, model.inputs, "inputs");
  if (purpose == Purpose::Prediction) return {.x = chosen.x};
  expect_ports(path, chosen.y, model.outputs, "outputs");
  return chosen;
}

Element DataFiles::npz(const std::string& path, Purpose purpose) const {
  const Arrays all = load_npz(path);
  return choose_arrays(path, all.names(), purpose).map([&](const std::string& name) {
    return all.at(name);
  });
}

Dataset DataFiles::npy(const std::string& path, Purpose purpose) const {
  const DataArguments& given = arguments.reading;
  Labelled<std::string> files{.x = path};
  if (!file_exists(path)) {
    files = choose_arrays(path, arrays_in(path), purpose).map([&](const std::string& name) {
      return (std::filesystem::path(path) / (name + ".npy")).string();
    });
    if (purpose != Purpose::Prediction && files.y.empty())
      throw Error(fmt::format("{} has no y.npy; name the array of targets with --target", path));
  } else if (purpose == Purpose::Validation) {
    if (!given.validation_target.empty()) files.y = given.validation_target;
  } else {
    files.y = given.targets;
    if (!given.sample_weight.empty()) files.sample_weight = given.sample_weight;
  }
  if (purpose == Purpose::Prediction) return read_npy({.x = files.x});
  if (files.y.empty()) {
    throw Error(fmt::format("{} has no targets (y); give their .npy file with {}", path,
                            purpose == Purpose::Validation ? "--validation-target" : "--target"));
  }
  return read_npy(files);
}

}  // namespace lockstep::cli
