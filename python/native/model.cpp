#include <sstream>

#include "bindings.h"
#include "call.h"

namespace lockstep::python {
namespace {

Loss to_loss(nb::handle json) { return Loss::from_config(to_config(json)); }
Metric to_metric(nb::handle json) { return Metric::from_config(to_config(json)); }
double to_number(nb::handle number) { return nb::cast<double>(number); }
std::vector<Metric> to_metric_list(nb::handle list) { return to_group(list, to_metric).items(); }

Metrics to_metrics(nb::handle given) {
  if (!nb::isinstance<nb::dict>(given)) return to_metric_list(given);
  Metrics metrics;
  for (const auto& [output, list] : nb::borrow<nb::dict>(given))
    metrics.by_output[nb::cast<std::string>(output)] = to_metric_list(list);
  return metrics;
}

void compile_model(Model& model, const nb::kwargs& given) {
  const Keywords read(given);
  CompileOptions options{.optimizer = nb::cast<std::optional<Optimizer>>(read["optimizer"]),
                         .loss = to_group(read["loss"], to_loss),
                         .loss_weights = to_group(read["loss_weights"], to_number),
                         .metrics = to_metrics(read["metrics"]),
                         .weighted_metrics = to_metrics(read["weighted_metrics"]),
                         .strategy = nb::cast<Strategy>(read["strategy"])};
  read("steps_per_execution", options.steps_per_execution)("stop_on_nan", options.stop_on_nan);
  run_without_gil([&] { model.compile(options); });
}

void compile_from_json(Model& model, nb::handle json) {
  const Config config = to_config(json);
  run_without_gil([&] { model.compile_from_config(config); });
}

void set_optimizer(Model& model, const Optimizer& optimizer) {
  CompileOptions options = model.compile_options();
  options.optimizer = optimizer;
  model.compile(options);
}

Data to_data_for(const Model& model, nb::handle parts) {
  Data data = to_data(parts);
  const auto is_text = [](const auto& item) { return item.dtype() == DType::String; };
  const Symbols inputs = model.inputs();
  if (!inputs.empty() && std::ranges::none_of(inputs, is_text) &&
      std::ranges::any_of(data.arrays().x, is_text))
    throw nb::type_error("x must hold real numbers, since no input of the model takes text");
  return data;
}

Data to_validation_data(const Keywords& read) {
  std::optional<std::int64_t> batch_size;
  read("validation_batch_size", batch_size);
  Data data = to_data(read["validation_data"]);
  if (!batch_size) return data;
  if (data.dataset()) throw Error("validation_batch_size is for arrays, not for a dataset");
  const Element& arrays = data.arrays();
  return Dataset::from_arrays(arrays.x, arrays.y, arrays.sample_weight).batch(*batch_size);
}

FitOptions to_fit_options(const Keywords& read) {
  FitOptions options{.validation_data = to_validation_data(read),
                     .callbacks = to_callbacks(read["callbacks"]),
                     .model_dir = to_path(read["model_dir"]),
                     .slow_input_advice = "more threads or replicas will not help"};
  read("batch_size", options.batch_size)("epochs", options.epochs)("shuffle", options.shuffle);
  read("initial_epoch", options.initial_epoch)("steps_per_epoch", options.steps_per_epoch);
  read("validation_split", options.validation_split)("validation_steps", options.validation_steps);
  options.balance_classes = read["class_weight"].equal(nb::str("balanced"));
  if (!options.balance_classes) read("class_weight", options.class_weight);
  read("verbose", options.verbose);
  read("checkpoint_every", options.checkpoint_every)("keep_checkpoints", options.keep_checkpoints);
  if (std::vector<int> listed; nb::try_cast(read["validation_freq"], listed)) {
    options.validation_freq = listed;
  } else {
    int period = 1;
    read("validation_freq", period);
    options.validation_freq = period;
  }
  return options;
}

RunOptions to_run_options(const Keywords& read) {
  RunOptions options{.callbacks = to_callbacks(read["callbacks"])};
  read("batch_size", options.batch_size)("steps", options.steps)("verbose", options.verbose);
  return options;
}

History fit_model(Model& model, nb::handle arrays, const nb::kwargs& given) {
  const FitOptions options = to_fit_options(Keywords(given));
  const Data data = to_data_for(model, arrays);
  return without_gil([&] { return model.fit(data, options); });
}

nb::dict evaluate_model(Model& model, nb::handle arrays, const nb::kwargs& given) {
  const RunOptions options = to_run_options(Keywords(given));
  const Data data = to_data_for(model, arrays);
  return from_logs(without_gil([&] { return fetch(model.evaluate(data, options)); }));
}

nb::object predict_with(Model& model, nb::handle x, const nb::kwargs& given) {
  const RunOptions options = to_run_options(Keywords(given));
  const Data data = to_data_for(model, x);
  return from_arrays(without_gil([&] { return model.predict(data, options); }));
}

template <auto kStep>
nb::dict step_on_batch(Model& model, nb::handle arrays) {
  const Element batch = to_element(arrays);
  return from_logs(
      without_gil([&] { return fetch((model.*kStep)(batch.x, batch.y, batch.sample_weight)); }));
}

template <auto kUse>
void use_file(const Model& model, nb::handle encoded) {
  const std::string path = to_path(encoded);
  run_without_gil([&] { (model.*kUse)(path); });
}

nb::object get_weights(const Model& model) {
  return from_arrays(without_gil([&] { return model.get_weights(); }));
}

void set_weights(const Model& model, nb::handle arrays) {
  const Arrays values = to_arrays(arrays);
  run_without_gil([&] { model.set_weights(values.items()); });
}

void reset_states(const Model& model) {
  run_without_gil([&] { model.reset_state(); });
}

nb::str summarize_model(const Model& model) {
  std::ostringstream table;
  model.summary(table);
  return from_text(table.str());
}

Model load_model_file(nb::handle encoded, const Strategy& strategy, const nb::kwargs& given) {
  const std::string path = to_path(encoded);
  int steps_per_execution = 0;
  Keywords{given}("steps_per_execution", steps_per_execution);
  return without_gil([&] {
    Model model = load_model(path, strategy);
    CompileOptions options = model.compile_options();
    options.steps_per_execution = steps_per_execution;
    if (steps_per_execution != 0) model.compile(options);
    return model;
  });
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<History>(module, "History")
      .def_ro("epochs", &History::epochs)
      .def_ro("history", &History::history)
      .def_ro("epoch_seconds", &History::epoch_seconds)
      .def_ro("steps", &History::steps);

  nb::class_<Model>(module, "Model")
      .def("compile", compile_model)
      .def("compile_from_json", compile_from_json)
      .def("set_optimizer", set_optimizer)
      .def("fit", fit_model)
      .def("evaluate", evaluate_model)
      .def("predict", predict_with)
      .def("train_on_batch", step_on_batch<&Model::train_on_batch>)
      .def("test_on_batch", step_on_batch<&Model::test_on_batch>)
      .def("stop_training", &Model::stop_training)
      .def("save", use_file<&Model::save>)
      .def("save_weights", use_file<&Model::save_weights>)
      .def("load_weights", use_file<&Model::load_weights>)
      .def("get_weights", get_weights)
      .def("set_weights", set_weights)
      .def("freeze", &Model::freeze)
      .def("unfreeze", &Model::unfreeze)
      .def("reset_states", reset_states)
      .def("network", [](const Model& model) -> Layer { return model; })
      .def("has_optimizer",
           [](const Model& model) { return model.compile_options().optimizer.has_value(); })
      .def("optimizer", [](const Model& model) { return model.optimizer(); })
      .def("name", [](const Model& model) { return model.name(); })
      .def("count_params", [](const Model& model) { return model.count_params(); })
      .def("output_names", &Model::output_names)
      .def("summary", summarize_model);

  module.def("load_model", load_model_file);
}

}  // namespace lockstep::python
