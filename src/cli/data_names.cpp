#include <fmt/format.h>

#include <cmath>
#include <filesystem>

#include "cli/arguments.h"

namespace lockstep::cli {
namespace {

constexpr const char* kNamesNote = "names";
constexpr const char* kMissingValues = "missing_values";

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

std::string old_names_file(const std::string& model) {
  std::string beside = std::filesystem::path(model).replace_extension(".labels.json");
  if (file_exists(beside)) return beside;
  const std::string in_folder = std::filesystem::path(model).replace_filename("labels.json");
  return holds_saved_names(in_folder) ? in_folder : "";
}

DataNames load_names(const Arguments& arguments, const Model& model) {
  if (arguments.reading.new_labels) return {};
  const bool is_inside = arguments.reading.labels.empty() && model.notes().has(kNamesNote);
  std::string path = is_inside ? arguments.model : arguments.reading.labels;
  if (path.empty()) path = old_names_file(arguments.model);
  if (path.empty()) return {};
  const std::string json = is_inside ? "" : read_file(path);
  try {
    const Config saved = is_inside ? model.notes()[kNamesNote] : Config::parse(json);
    if (saved.is_list()) return {texts_of(saved), {}, {}, path};
    DataNames names{texts_of(saved["labels"]), texts_of(saved["features"]),
                    texts_of(saved["targets"]), path};
    if (saved.has(kMissingValues)) {
      for (const Config& value : saved[kMissingValues].items())
        names.missing_values.push_back(value.is_null() ? NAN : value.number());
    }
    if (names.labels.empty() && names.features.empty()) names.file.clear();
    return names;
  } catch (const Error& error) {
    throw Error(fmt::format("cannot read the label names in {}: {}", path, error.what()));
  }
}

// Also when there are none, so that a file left beside the model cannot mislead.
void store_names(const DataNames& names, Model& model) {
  Config notes = model.notes().is_object() ? model.notes() : Config::object();
  Config saved = Config::object({{"labels", list_of(names.labels)},
                                 {"features", list_of(names.features)},
                                 {"targets", list_of(names.targets)}});
  Config values = Config::list();
  for (const double value : names.missing_values)
    values.push_back(std::isnan(value) ? Config() : Config(value));
  if (!names.missing_values.empty()) saved.set(kMissingValues, values);
  notes.set(kNamesNote, saved);
  model.set_notes(notes);
}

}  // namespace lockstep::cli
