#include "formats/config_edits.h"
#include "formats/legacy/upgrade.h"
#include "nn/metrics/metric.h"
#include "nn/network.h"

// Keras 2's arguments to `compile`.
namespace lockstep {
namespace {

/// Whether a wrapper gives its function arguments, or reduces in a way of its own.
bool has_own_arguments(const Config& wrapper) {
  Config options = wrapper["config"];
  if (options["reduction"] == Config("auto")) options.erase("reduction");
  erase_keys(options, {"name", "dtype", "fn"});
  return !options.keys().empty();
}

void upgrade_loss(Config& object) {
  if (!object["config"].is_object() || is_own_code(object)) return;
  if (has_class(object, {"LossFunctionWrapper"}) && object["config"].has("fn")) {
    if (!has_own_arguments(object)) object = Config(object["config"]["fn"]);
    return;
  }
  Config options = object["config"];
  options.erase("fn");
  if (options["reduction"] == Config("auto")) options.erase("reduction");
  object.set("config", options);
}

Config users_function(const Config& name) {
  return Config::object(
      {{"module", {}}, {"class_name", "function"}, {"config", name}, {"registered_name", name}});
}

/// HDF5 gives a function by its name alone. Keras 2 had none called "precision" or "f1_score".
Config mark_users_functions(const Config& metrics) {
  if (metrics.has("class_name")) return metrics;
  if (!metrics.is_text()) return map_items(metrics, mark_users_functions);
  const std::string& name = metrics.text();
  return name == snake_case(name) && is_only_a_metric_class(name) ? users_function(name) : metrics;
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
  // A loss can serve as a metric.
  if (object["config"].has("reduction")) upgrade_loss(object);
  Config options = object["config"];
  const std::string name = without_log_prefixes(options["name"].text(), outputs);
  options.set("name", name);
  object.set("config", options);
  if (!has_class(object, {"MeanMetricWrapper"}) || is_own_code(object) || has_own_arguments(object))
    return;
  // The user gave a name or a function.
  const std::array short_names = {"accuracy", "acc", "mae", "mape", "mse", "msle"};
  const Config& function = options["fn"];
  if (!contains(short_names, name)) {
    object = function;
  } else {
    // Keras's own functions have the long names.
    const Config& function_name = is_function(function) ? function["config"] : function;
    object = function_name == Config(name) ? users_function(name) : Config(name);
  }
}

Config upgrade_metrics(const Config& given, const std::vector<std::string>& outputs) {
  Config metrics = mark_users_functions(
      edit_objects(given, [&](Config& object) { upgrade_metric(object, outputs); }));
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
