#include <fmt/format.h>

#include <filesystem>

#include "cli/arguments.h"

namespace lockstep::cli {
namespace {

std::string names_beside(const std::string& model) {
  return std::filesystem::path(model).replace_extension(".labels.json");
}

/// Other programs call their files labels.json too.
bool holds_saved_names(const std::string& path) {
  if (!file_exists(path)) return false;
  const std::string json = read_file(path);
  return json.find("\"labels\"") != std::string::npos &&
         json.find("\"targets\"") != std::string::npos;
}

std::vector<std::string> texts_of(const Config& list) {
  std::vector<std::string> texts;
  if (list.is_null()) return texts;
  for (const Config& item : list.items()) texts.push_back(item.text());
  return texts;
}

Config list_of(const std::vector<std::string>& texts) {
  return Config::list({texts.begin(), texts.end()});
}

}  // namespace

DataNames load_names(const Arguments& arguments) {
  if (arguments.reading.new_labels) return {};
  std::string path = arguments.reading.labels;
  const std::string in_folder =
      std::filesystem::path(arguments.model).replace_filename("labels.json");
  if (path.empty() && file_exists(names_beside(arguments.model)))
    path = names_beside(arguments.model);
  if (path.empty() && holds_saved_names(in_folder)) path = in_folder;
  if (path.empty()) return {};
  const std::string json = read_file(path);
  try {
    const Config saved = Config::parse(json);
    if (saved.is_list()) return {texts_of(saved), {}, {}, path};
    return {texts_of(saved["labels"]), texts_of(saved["features"]), texts_of(saved["targets"]),
            path};
  } catch (const Error& error) {
    throw Error(fmt::format("cannot read the label names in {}: {}", path, error.what()));
  }
}

void save_names(const DataNames& names, const Arguments& arguments, bool has_ended) {
  std::vector<std::string> paths;
  if (!arguments.model_dir.empty()) paths.push_back(arguments.model_dir + "/labels.json");
  if (!arguments.output.empty() && has_ended) paths.push_back(names_beside(arguments.output));
  if (!arguments.callbacks.save_best.empty())
    paths.push_back(names_beside(arguments.callbacks.save_best));
  const Config saved = Config::object({{"labels", list_of(names.labels)},
                                       {"features", list_of(names.features)},
                                       {"targets", list_of(names.targets)}});
  // Without names, only a file that would now mislead is written over.
  const bool has_names = !names.labels.empty() || !names.features.empty();
  for (const std::string& path : paths) {
    const bool is_due =
        has_ended ? has_names || holds_saved_names(path) : has_names && !file_exists(path);
    if (is_due) write_file(path, saved.dump() + "\n");
  }
}

}  // namespace lockstep::cli
