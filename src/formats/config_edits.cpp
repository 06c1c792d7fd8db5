#include "formats/config_edits.h"

#include "nn/catalog.h"

namespace lockstep {

Config map_items(const Config& config, const std::function<Config(const Config&)>& change) {
  if (!config.is_list() && !config.is_object()) return config;
  Config changed = config.is_list() ? Config::list() : Config::object();
  for (size_t i = 0; i < config.items().size(); ++i) {
    config.is_list() ? changed.push_back(change(config.at(i)))
                     : changed.set(config.keys()[i], change(config.at(i)));
  }
  return changed;
}

Config edit_objects(const Config& config, const std::function<void(Config&)>& edit) {
  Config edited = map_items(config, [&](const Config& item) { return edit_objects(item, edit); });
  if (edited.is_object()) edit(edited);
  return edited;
}

void erase_keys(Config& options, std::initializer_list<const char*> keys) {
  for (const char* key : keys) options.erase(key);
}

void rename_key(Config& options, const std::string& from, const std::string& to) {
  if (!options.has(from) || from == to) return;
  options.set(to, options[from]);
  options.erase(from);
}

void set_extra(Config& description, const char* key, const Config& value) {
  Config extras = description[kExtras].is_object() ? description[kExtras] : Config::object();
  extras.set(key, value);
  description.set(kExtras, extras);
}

bool has_class(const Config& description, std::initializer_list<const char*> class_names) {
  const Config& class_name = description["class_name"];
  return class_name.is_text() && contains(class_names, class_name.text());
}

}  // namespace lockstep
