#include "train/compile_config.h"

#include "formats/config_edits.h"
#include "nn/catalog.h"
#include "train/model_state.h"

namespace lockstep {
namespace {

/// The class of a loss or metric that cannot be run. Its "config" is what described it.
constexpr const char* kUnrunnable = "__unrunnable__";
/// Among an optimizer's extras: places in the model's weights.
constexpr const char* kWithoutDecay = "exclude_from_weight_decay";

bool is_keras_object(const Config& config) { return config.has("class_name"); }

/// Keras writes a tuple as an object.
const Config& without_tuple(const Config& config) {
  return config["class_name"] == Config("__tuple__") ? config["config"] : config;
}

template <class T, class Read>
Group<T> read_group(const Config& given, const Read& read) {
  const Config& config = without_tuple(given);
  Group<T> group;
  if (config.is_null()) return group;
  if (is_keras_object(config) || !(config.is_list() || config.is_object())) return read(config);
  for (size_t i = 0; i < config.items().size(); ++i) {
    config.is_list() ? group.add(read(config.at(i)))
                     : group.add(config.keys()[i], read(config.at(i)));
  }
  return group;
}

template <class T, class Write>
Config write_group(const Group<T>& group, const Write& write) {
  if (group.empty()) return {};
  if (group.names().empty())
    return group.size() == 1 ? write(group[0]) : Config::list(group.map(write).items());
  Config named = Config::object();
  for (size_t i = 0; i < group.size(); ++i) named.set(group.names()[i], write(group[i]));
  return named;
}

/// HDF5 files give no module, and a `.keras` file needs one. Keras tries custom objects first.
Config with_module(Config description, const char* module) {
  if (is_keras_object(description) && !description.has("module") && !holds_unsaveable(description))
    description.set("module", description["config"].has("reduction") ? "keras.losses" : module);
  return description;
}

Config unrunnable(const Config& description, const char* module) {
  return Config::object(
      {{"class_name", kUnrunnable}, {"config", with_module(description, module)}});
}

bool is_unrunnable(const Config& description) { return has_class(description, {kUnrunnable}); }

Config as_stored(const Config& description) {
  return is_unrunnable(description) ? description["config"] : description;
}

PerExample refusing(const std::string& message) {
  return [message](const Tensor& /*y_true*/, const Tensor& /*y_pred*/) -> Tensor {
    throw Error(message);
  };
}

Loss read_loss(const std::string& source, const Config& config) {
  try {
    return Loss::from_config(config);
  } catch (const Error& error) {
    warn(text("{}: its loss cannot be run: {}", source, error.what()));
    return Loss(refusing(text("the model has no loss that can be run, so give it another: {}",
                              error.what())),
                "sum", unrunnable(config, "keras.losses"));
  }
}

Metric read_metric(const std::string& source, const Config& config) {
  try {
    return Metric::from_config(config);
  } catch (const Error& error) {
    warn(text("{}: a metric cannot be run, and is left out of the logs: {}", source, error.what()));
    return {"metric", refusing(error.what()), unrunnable(config, "keras.metrics")};
  }
}

std::vector<Metric> read_metric_list(const std::string& source, const Config& given) {
  const Config& config = without_tuple(given);
  std::vector<Metric> metrics;
  if (config.is_list()) {
    for (const Config& item : config.items()) append(metrics, read_metric_list(source, item));
  } else if (!config.is_null()) {
    metrics.push_back(read_metric(source, config));
  }
  return metrics;
}

Metrics read_metrics(const std::string& source, const Config& given,
                     const std::vector<std::string>& outputs) {
  const Config& config = without_tuple(given);
  const bool by_name = config.is_object() && !is_keras_object(config);
  const bool by_order =
      config.is_list() && outputs.size() > 1 && config.items().size() == outputs.size();
  if (!by_name && !by_order) return read_metric_list(source, config);
  Metrics metrics;
  for (size_t i = 0; i < config.items().size(); ++i)
    metrics.by_output[by_name ? config.keys()[i] : outputs[i]] =
        read_metric_list(source, config.at(i));
  return metrics;
}

Config write_metrics(const Metrics& metrics, std::vector<std::string> outputs) {
  const auto list_for = [&](const std::string& output) {
    std::vector<Metric> listed = metrics.for_all;
    if (metrics.by_output.contains(output)) append(listed, metrics.by_output.at(output));
    Config list = Config::list();
    for (const Metric& metric : listed) list.push_back(as_stored(metric.to_config()));
    return list;
  };
  if (metrics.for_all.empty() && metrics.by_output.empty()) return {};
  if (outputs.size() == 1) return list_for(outputs[0]);
  // A model that is a user's layer does not declare its outputs.
  if (outputs.empty()) {
    for (const auto& entry : metrics.by_output) outputs.push_back(entry.first);
  }
  if (outputs.empty()) return list_for("");
  Config named = Config::object();
  for (const std::string& output : outputs) named.set(output, list_for(output));
  return named;
}

Optimizer read_optimizer(const Config& config, const std::vector<Variable>& weights) {
  Optimizer optimizer = Optimizer::from_config(config);
  if (!config[kExtras].has(kWithoutDecay)) return optimizer;
  for (const Config& place : config[kExtras][kWithoutDecay].items()) {
    require(place.integer() >= 0 && place.integer() < std::ssize(weights),
            "it excludes weight {} from decay, but the model has {}", place, weights.size());
    optimizer.exclude_from_weight_decay({weights[place.integer()]});
  }
  return optimizer;
}

Config write_optimizer(const Model& model) {
  const std::optional<Optimizer>& optimizer = model.compile_options().optimizer;
  if (!optimizer) return state_of(model).unrunnable_optimizer.description;
  const std::vector<Variable> weights = model.weights();
  Config places = Config::list();
  for (int i = 0; i < count_of(weights); ++i) {
    if (optimizer->is_excluded_from_weight_decay(weights[i])) places.push_back(i);
  }
  Config description = optimizer->to_config();
  if (!places.items().empty()) set_extra(description, kWithoutDecay, places);
  return description;
}

}  // namespace

void compile_as_described(Model& model, const Config& config, const std::string& source) {
  CompileOptions options = model.compile_options();
  options.optimizer.reset();
  Model::State::Unrunnable unrunnable_optimizer;
  try {
    if (!config["optimizer"].is_null())
      options.optimizer = read_optimizer(config["optimizer"], model.weights());
  } catch (const Error& error) {
    warn(text("{}: its optimizer cannot be run: {}", source, error.what()));
    unrunnable_optimizer = {with_module(config["optimizer"], "keras.optimizers"), error.what()};
  }
  const auto loss = [&](const Config& item) { return read_loss(source, item); };
  options.loss = read_group<Loss>(config["loss"], loss);
  options.loss_weights = with_context(source + ": its loss_weights", [&] {
    return read_group<double>(config["loss_weights"],
                              [](const Config& weight) { return weight.number(); });
  });
  options.metrics = read_metrics(source, config["metrics"], model.output_names());
  options.weighted_metrics = read_metrics(source, config["weighted_metrics"], model.output_names());
  model.compile(options);
  state_of(model).unrunnable_optimizer = unrunnable_optimizer;
}

void Model::compile_from_config(const Config& config) {
  compile_as_described(*this, config, text("the model \"{}\"", name()));
}

CompileOptions runnable_part(CompileOptions options) {
  const auto cannot_run = [](const Metric& metric) { return is_unrunnable(metric.to_config()); };
  for (Metrics* metrics : {&options.metrics, &options.weighted_metrics}) {
    std::erase_if(metrics->for_all, cannot_run);
    for (auto& entry : metrics->by_output) std::erase_if(entry.second, cannot_run);
  }
  return options;
}

Config write_compile_config(const Model& model) {
  const CompileOptions& options = model.compile_options();
  Losses losses = options.loss;
  while (losses.names().empty() && !losses.empty() && losses.size() < model.outputs().size())
    losses.add(losses[0]);
  return Config::object({
      {"optimizer", write_optimizer(model)},
      {"loss", write_group(losses, [](const Loss& loss) { return as_stored(loss.to_config()); })},
      {"loss_weights",
       write_group(options.loss_weights, [](double weight) { return Config(weight); })},
      {"metrics", write_metrics(options.metrics, model.output_names())},
      {"weighted_metrics", write_metrics(options.weighted_metrics, model.output_names())},
      {"run_eagerly", false},
      {"steps_per_execution", std::max(options.steps_per_execution, 1)},
      {"jit_compile", "auto"},
  });
}

void warn_of_cpp_functions(const Model& model, const std::string& path) {
  const CompileOptions& options = model.compile_options();
  std::vector<std::string> functions;
  if (std::ranges::any_of(options.loss, holds_unsaveable, &Loss::to_config))
    functions.emplace_back("the loss");
  if (holds_unsaveable(write_optimizer(model)))
    functions.emplace_back("the learning-rate schedule");
  const auto note = [&](const std::vector<Metric>& listed) {
    for (const Metric& metric : listed) {
      if (holds_unsaveable(metric.to_config()))
        functions.push_back(text("the metric \"{}\"", metric.name()));
    }
  };
  for (const Metrics* metrics : {&options.metrics, &options.weighted_metrics}) {
    note(metrics->for_all);
    for (const auto& entry : metrics->by_output) note(entry.second);
  }
  if (functions.empty()) return;
  warn(text("{} cannot hold a C++ function, so after loading it, compile again with {}", path,
            join(functions, " and ")));
}

}  // namespace lockstep
