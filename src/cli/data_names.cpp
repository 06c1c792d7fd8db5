#include <fmt/format.h>

#include <filesystem>

#include "cli/arguments.h"

namespace lockstep::cli {
namespace {

std::string names_beside(const std::string& model) {
  return std::filesystem::path(model).replace_extension(".labels.json");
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
  for (const std::string& saved : {names_beside(arguments.model), in_folder}) {
    if (path.empty() && file_exists(saved)) path = saved;
  }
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
    if (file_exists(path) ? has_ended : has_names) write_file(path, saved.dump() + "\n");
  }
}

}  // namespace lockstep::cli
