// Models and functions whose steps are Python code.
#include "bindings.h"
#include "call.h"
#include "graph/lazy.h"
#include "nn/layer_state.h"
#include "nn/optimizers/update_probe.h"
#include "train/step_loop.h"

namespace lockstep::python {
namespace {

/// Shows checkpoints the variables and the settings of a model that lives in Python.
class Outline : public LayerDefinition {
 public:
  Outline() : LayerDefinition("model") { state_of(*this).built = true; }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override { return inputs; }
  std::string class_name() const override { return "keras.Model"; }
  Config config() const override { return settings; }

  Config settings = Config::object();
};

class TracedModel : public Model {
 public:
  /// `tracer` must not own this model, since Python's collector cannot see through it.
  TracedModel(nb::callable tracer, const Strategy& strategy, int steps_per_execution)
      : Model(Layer(Outline())), tracer_(std::move(tracer)) {
    compile({.optimizer = {}, .steps_per_execution = steps_per_execution, .strategy = strategy});
  }

  Logs train_step(const Batch& batch) override { return to_logs(trace(Phase::Train, batch)); }
  Logs test_step(const Batch& batch) override { return to_logs(trace(Phase::Test, batch)); }
  Tensors predict_step(const Batch& batch) override { return trace(Phase::Predict, batch); }

  /// The traces stay: they have made these variables, or do not use them.
  void set_outline(const std::vector<Variable>& variables, nb::handle settings) {
    auto& outline = dynamic_cast<Outline&>(definition());
    outline.settings = python::to_config(settings);
    auto& weights = state_of(outline).weights;
    weights.clear();
    for (const Variable& variable : variables)
      weights.push_back({variable, {}, true, {}, weights.size()});
    const auto steps = state_of(*this).steps;
    state_of(*this).step_of(*this, Phase::Train);
    state_of(*this).steps = steps;
  }

 private:
  static Logs to_logs(const Tensors& named) {
    Logs logs;
    for (size_t i = 0; i < named.size(); ++i) logs.set(named.names()[i], named[i]);
    return logs;
  }

  Tensors trace(Phase phase, const Batch& batch) const {
    TensorList feeds;
    batch.for_each([&](const Tensor& feed) { feeds.push_back(feed); });
    const nb::gil_scoped_acquire gil;
    return to_group<Tensor>(tracer_(static_cast<int>(phase), batch.x.names().at(0), feeds),
                            [](nb::handle tensor) { return nb::cast<Tensor>(tensor); });
  }

  nb::callable tracer_;
};

void trace_step(TracedModel& model, int phase, nb::handle arrays) {
  const Element batch = to_element(arrays);
  run_without_gil(
      [&] { state_of(model).step_of(model, static_cast<Phase>(phase))->traced(batch); });
}

nb::object run_batch(TracedModel& model, int phase, nb::handle arrays) {
  const Element batch = to_element(arrays);
  const Arrays values = without_gil([&] {
    const auto step = state_of(model).step_of(model, static_cast<Phase>(phase));
    return fetch(step->run(step->stage({&batch, 1})));
  });
  return values.empty() ? nb::dict() : from_arrays(values);
}

std::string explain_training(TracedModel& model, nb::handle arrays, const std::string& emit) {
  const ExplainOptions options{.emit = emit, .batch = to_element(arrays)};
  return without_gil([&] { return model.explain(options); });
}

/// Unlike `predict`, it leaves the outputs to the callbacks.
void run_predict_steps(TracedModel& model, nb::handle given, std::optional<int64_t> batch_size,
                       std::optional<int64_t> steps, nb::handle listed) {
  const Data data = to_data(given);
  const std::vector<CallbackRef> all = to_callbacks(listed);
  run_without_gil([&] {
    const CallbackList callbacks(all, model, {});
    BatchStream stream(to_batches(model, data, batch_size, false), {}, state_of(model).hosts());
    StepLoop{model, Phase::Predict, callbacks}.run(stream, steps);
  });
}

/// One trace of a function. It is given the function for each call, and so holds nothing of Python.
class CompiledFunction {
 public:
  explicit CompiledFunction(const Strategy& strategy)
      : step_(strategy.compile([this](const Batch& batch) { return trace(batch); },
                               {.keep_dtypes = true})) {}
  CompiledFunction(const CompiledFunction&) = delete;
  CompiledFunction& operator=(const CompiledFunction&) = delete;

  TensorList run(nb::handle function, const TensorList& arguments) {
    function_ = function;
    return without_gil([&] {
      Element batch;
      for (const Tensor& argument : arguments) batch.x.add(argument.value());
      const Logs logs = step_(batch);
      TensorList results;
      for (const std::string& name : logs.names())
        results.push_back(LazyNode::leaf(logs.array(name), nullptr));
      return results;
    });
  }

 private:
  Logs trace(const Batch& batch) const {
    const nb::gil_scoped_acquire gil;
    Logs logs;
    for (const Tensor& result : nb::cast<TensorList>(function_(batch.x.items())))
      logs.set(std::to_string(logs.names().size()), result);
    return logs;
  }

  Step step_;
  nb::handle function_;
};

/// Shows the tuner the gradients, and gives the rate at which it wants them applied, if at all.
std::optional<Tensor> probe_update(const std::vector<Variable>& weights, const TensorList& values) {
  UpdateProbe* const probe = UpdateProbe::current();
  if (probe == nullptr) return std::nullopt;
  for (size_t i = 0; i < weights.size(); ++i) probe->note({weights[i], values.at(i)});
  return probe->rate().defined() ? std::optional(probe->rate()) : std::nullopt;
}

}  // namespace

void bind_traced_model(nb::module_& module) {
  nb::class_<TracedModel, Model>(module, "TracedModel")
      .def(nb::init<nb::callable, const Strategy&, int>())
      .def("set_outline", &TracedModel::set_outline)
      .def("trace", trace_step)
      .def("run_batch", run_batch)
      .def("explain", explain_training)
      .def("forget", [](TracedModel& model, int phase) { state_of(model).steps.at(phase).reset(); })
      .def("run_predict_steps", run_predict_steps, nb::arg(), nb::arg().none(), nb::arg().none(),
           nb::arg());
  nb::class_<CompiledFunction>(module, "CompiledFunction")
      .def(nb::init<const Strategy&>())
      .def("run", &CompiledFunction::run);
  module.def("probe_update", probe_update);
  module.def("check_gradient", [](const Variable& weight, const Tensor& value, bool is_clipped) {
    StepContext::current().finite_checks.note_update({weight, value}, is_clipped);
  });
}

}  // namespace lockstep::python
