#include "formats/config_edits.h"
#include "formats/legacy/upgrade.h"
#include "nn/catalog.h"
#include "nn/network.h"

// Keras 2's arguments to `compile`.
namespace lockstep {
namespace {

void upgrade_loss(Config& object) {
  if (has_class(object, {"LossFunctionWrapper"}) && object["config"].has("fn")) {
    object = Config(object["config"]["fn"]);
  } else if (object["config"].is_object()) {
    Config options = object["config"];
    options.erase("fn");
    if (options["reduction"] == Config("auto")) options.erase("reduction");
    object.set("config", options);
  }
}

/// Keras 2 saved a metric under its name in the logs, where Keras 3 adds these words again.
std::string without_log_prefixes(std::string name, const std::vector<std::string>& outputs) {
  for (size_t i = 0; outputs.size() > 1 && i < outputs.size(); ++i) {
    if (!name.starts_with(outputs[i] + "_")) continue;
    name.erase(0, outputs[i].size() + 1);
    break;
  }
  constexpr std::string_view kWeighted = "weighted_";
  return name.starts_with(kWeighted) ? name.substr(kWeighted.size()) : name;
}

void upgrade_metric(Config& object, const std::vector<std::string>& outputs) {
  if (!object["config"]["name"].is_text()) return;
  Config options = object["config"];
  const std::string name = without_log_prefixes(options["name"].text(), outputs);
  options.set("name", name);
  object.set("config", options);
  if (!has_class(object, {"MeanMetricWrapper"})) return;
  // The user gave a name or a function.
  const std::array short_names = {"accuracy", "acc", "mae", "mape", "mse", "msle"};
  object = contains(short_names, name) ? Config(name) : options["fn"];
}

Config upgrade_metrics(const Config& given, const std::vector<std::string>& outputs) {
  Config metrics = edit_objects(given, [&](Config& object) { upgrade_metric(object, outputs); });
  // A flat list was for every output.
  const bool is_flat =
      metrics.is_list() && std::none_of(metrics.items().begin(), metrics.items().end(),
                                        [](const Config& item) { return item.is_list(); });
  if (is_flat && outputs.size() > 1) return Config::list(std::vector(outputs.size(), metrics));
  return metrics;
}

}  // namespace

void upgrade_training(ModelFile& model, const std::vector<NamedWeight>& stored) {
  const Network* network = as_network(model.network);
  const auto outputs = network != nullptr ? network->output_names() : std::vector<std::string>();
  Config& config = model.compile_config;
  config.set("loss", edit_objects(config["loss"], upgrade_loss));
  for (const char* key : {"metrics", "weighted_metrics"})
    config.set(key, upgrade_metrics(config[key], outputs));
  model.upgrade_optimizer_state =
      std::bind_front(upgrade_optimizer_state, config["optimizer"], model.network, stored);
  config.set("optimizer", upgrade_optimizer(config["optimizer"]));
}

}  // namespace lockstep
