#include "formats/training_config.h"

#include "formats/config_edits.h"
#include "nn/catalog.h"

namespace lockstep {
namespace {

constexpr const char* kCompileConfig = "compile_config";

/// From a list of metrics, or such lists by name.
Config without_unsaveable(const Config& metrics) {
  if (!metrics.is_list()) return map_items(metrics, without_unsaveable);
  std::vector<Config> rest = metrics.items();
  std::erase_if(rest, holds_unsaveable);
  return Config::list(rest);
}

}  // namespace

Config with_training_config(Config description, const Config& settings) {
  if (settings.is_null()) return description;
  if (holds_unsaveable(settings) || settings["optimizer"].is_null())
    set_extra(description, kCompileConfig, settings);
  Config for_keras = settings;
  for (const char* key : {"metrics", "weighted_metrics"})
    for_keras.set(key, without_unsaveable(settings[key]));
  // With a loss or the schedule missing, Keras would train something else.
  if (!holds_unsaveable(for_keras)) description.set(kCompileConfig, for_keras);
  return description;
}

Config training_config_of(const Config& description) {
  const Config& extras = description[kExtras];
  const Config& settings = (extras.has(kCompileConfig) ? extras : description)[kCompileConfig];
  return settings.is_object() && !settings.keys().empty() ? settings : Config();
}

}  // namespace lockstep
