#include "formats/model_file.h"
#include "lockstep/files.h"
#include "nn/catalog.h"
#include "runtime/finite_checks.h"
#include "train/model_state.h"

// A model's training settings, to and from Keras's arguments to `compile`.
namespace lockstep {
namespace {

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

/// A setting that we lack is left out, so that the model can still predict, or train with another.
template <class Read>
void read_or_warn(const std::string& path, std::string_view setting, const Read& read) {
  try {
    read();
  } catch (const Error& error) {
    warn(text("{}: its {} is left out: {}", path, setting, error.what()));
  }
}

std::vector<Metric> read_metric_list(const std::string& path, const Config& given) {
  const Config& config = without_tuple(given);
  std::vector<Metric> metrics;
  if (config.is_list()) {
    for (const Config& item : config.items()) append(metrics, read_metric_list(path, item));
  } else if (!config.is_null()) {
    read_or_warn(path, "metric", [&] { metrics.push_back(Metric::from_config(config)); });
  }
  return metrics;
}

Metrics read_metrics(const std::string& path, const Config& given,
                     const std::vector<std::string>& outputs) {
  const Config& config = without_tuple(given);
  const bool by_name = config.is_object() && !is_keras_object(config);
  const bool by_order =
      config.is_list() && outputs.size() > 1 && config.items().size() == outputs.size();
  if (!by_name && !by_order) return read_metric_list(path, config);
  Metrics metrics;
  for (size_t i = 0; i < config.items().size(); ++i)
    metrics.by_output[by_name ? config.keys()[i] : outputs[i]] =
        read_metric_list(path, config.at(i));
  return metrics;
}

Config write_metrics(const Metrics& metrics, const std::vector<std::string>& outputs) {
  const auto list_for = [&](const std::string& output) {
    std::vector<Metric> listed = metrics.for_all;
    if (metrics.by_output.contains(output)) append(listed, metrics.by_output.at(output));
    Config list = Config::list();
    for (const Metric& metric : listed) {
      if (!holds_unsaveable(metric.to_config())) list.push_back(metric.to_config());
    }
    return list;
  };
  if (metrics.for_all.empty() && metrics.by_output.empty()) return {};
  if (outputs.size() <= 1) return list_for(outputs.empty() ? "" : outputs[0]);
  Config named = Config::object();
  for (const std::string& output : outputs) named.set(output, list_for(output));
  return named;
}

Config write_compile_config(const Model& model) {
  const CompileOptions& options = model.compile_options();
  Losses losses = options.loss;
  while (losses.names().empty() && !losses.empty() && losses.size() < model.outputs().size())
    losses.add(losses[0]);
  return Config::object({
      {"optimizer", options.optimizer ? options.optimizer->to_config() : Config()},
      {"loss", write_group(losses, [](const Loss& loss) { return loss.to_config(); })},
      {"loss_weights",
       write_group(options.loss_weights, [](double weight) { return Config(weight); })},
      {"metrics", write_metrics(options.metrics, model.output_names())},
      {"weighted_metrics", write_metrics(options.weighted_metrics, model.output_names())},
      {"run_eagerly", false},
      {"steps_per_execution", std::max(options.steps_per_execution, 1)},
      {"jit_compile", "auto"},
  });
}

void restore_optimizer(const Optimizer& optimizer, const Model& model,
                       const std::vector<Array>& stored) {
  // An optimizer that has not trained yet has saved only its first variables.
  const bool has_slots = stored.size() > optimizer.variables({}).size();
  const std::vector<Variable> variables =
      optimizer.variables(has_slots ? model.trainable_variables() : std::vector<Variable>());
  require(stored.size() == variables.size(), "it holds {} arrays, but the optimizer has {}",
          stored.size(), variables.size());
  for (size_t i = 0; i < stored.size(); ++i) {
    require(stored[i].shape() == variables[i].shape(), "array {} has shape {}, not {}", i,
            stored[i].shape(), variables[i].shape());
  }
  for (size_t i = 0; i < stored.size(); ++i)
    variables[i].state().take_over([&] { return stored[i]; });
}

void expect_finite_weights(const Model& model, const std::string& path) {
  for (const Variable& weight : model.weights()) {
    require(
        is_all_finite(weight.value()),
        "{} was not written: the weight \"{}\" holds NaN or inf. Turn stop_on_nan off to save it "
        "anyway",
        path, weight.name());
  }
}

}  // namespace

void Model::save(const std::string& path) const {
  require(built(), "cannot write {}: the model is not built; give it an Input, or train it first",
          path);
  if (!compile_options().strategy.is_chief()) return;
  if (compile_options().stop_on_nan) expect_finite_weights(*this, path);
  ModelFile file{*this, state_->compiled ? write_compile_config(*this) : Config()};
  if (holds_unsaveable(file.compile_config)) {
    warn(text("{} has no training settings, since the loss or the learning rate is a C++ function",
              path));
    file.compile_config = {};
  }
  if (!file.compile_config["optimizer"].is_null())
    file.optimizer_variables = optimizer().variables(trainable_variables());
  file.notes = notes();
  write_model_file(path, file);
}

void Model::save_weights(const std::string& path) const {
  if (!compile_options().strategy.is_chief()) return;
  if (compile_options().stop_on_nan) expect_finite_weights(*this, path);
  write_weights_file(path, *this);
}

void Model::load_weights(const std::string& path) const { read_weights_file(path, *this); }

Model load_model(const std::string& path, const Strategy& strategy) {
  const ModelFile file = read_model_file(path);
  Model model(file.network);
  model.set_notes(file.notes);
  const Config& config = file.compile_config;
  CompileOptions options{.strategy = strategy};
  if (!config.is_null()) options.optimizer.reset();
  if (!config["optimizer"].is_null())
    read_or_warn(path, "optimizer",
                 [&] { options.optimizer = Optimizer::from_config(config["optimizer"]); });
  read_or_warn(path, "loss", [&] {
    options.loss_weights = read_group<double>(config["loss_weights"],
                                              [](const Config& weight) { return weight.number(); });
    options.loss = read_group<Loss>(config["loss"], Loss::from_config);
  });
  options.metrics = read_metrics(path, config["metrics"], model.output_names());
  options.weighted_metrics = read_metrics(path, config["weighted_metrics"], model.output_names());
  if (!config.is_null() && options.optimizer && !file.optimizer_state.empty()) {
    read_or_warn(path, "optimizer state", [&] {
      const auto& upgrade = file.upgrade_optimizer_state;
      restore_optimizer(*options.optimizer, model,
                        upgrade ? upgrade(file.optimizer_state) : file.optimizer_state);
    });
  }
  model.compile(options);
  model.state().compiled = !config.is_null();
  return model;
}

void check_saveable(const std::string& path) {
  check_model_path(path);
  check_writable(path);
}

}  // namespace lockstep
