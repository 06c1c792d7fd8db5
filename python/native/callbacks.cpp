#include <algorithm>

#include "bindings.h"
#include "call.h"

namespace lockstep::python {
namespace {

/// Puts a `lockstep._callback_state.CallbackState` into checkpoints.
class StateKeeper : public Callback {
 public:
  explicit StateKeeper(nb::object state)
      : state_(std::move(state)),
        name_(nb::cast<std::string>(state_.attr("name"))),
        checkpoint_name_(nb::cast<std::string>(state_.attr("checkpoint_name"))) {}

  bool needs_every_step() const override { return false; }
  void on_checkpoint(Checkpoint& checkpoint) override {
    const nb::gil_scoped_acquire gil;
    std::string own;
    std::string ours;
    std::vector<Array> arrays;
    if (!checkpoint.is_restoring()) {
      const nb::object parts = state_.attr("save")();
      own = nb::cast<std::string>(parts[0]);
      ours = nb::cast<std::string>(parts[1]);
      arrays = to_arrays(nb::object(parts[2])).items();
      if (own.empty() && ours.empty()) return;
    }
    checkpoint.keep(name_, own);
    checkpoint.part(name_).keep("attributes", ours);
    checkpoint.part(name_).keep("arrays", arrays);
    if (checkpoint.is_restoring()) state_.attr("restore")(own, ours, from_arrays(Group(arrays)));
  }
  std::string checkpoint_name() const override { return checkpoint_name_; }

 private:
  nb::object state_;
  std::string name_;
  std::string checkpoint_name_;
};

/// Hands each hook to a `lockstep._hooks.Hooks`, which knows the user's callback.
class PythonCallback : public StateKeeper {
 public:
  explicit PythonCallback(nb::object hooks)
      : StateKeeper(hooks.attr("state")),
        hooks_(std::move(hooks)),
        batch_hooks_(nb::cast<std::vector<std::string>>(hooks_.attr("batch_hooks"))) {}

  void on_train_begin() override { begin("on_train_begin"); }
  void on_train_end(const Logs& logs) override { call("on_train_end", {}, logs); }
  void on_epoch_begin(int epoch) override { call("on_epoch_begin", epoch); }
  void on_epoch_end(int epoch, Logs& logs) override {
    for (const auto& [name, value] : call("on_epoch_end", epoch, logs)) logs.set(name, value);
  }
  void on_test_begin() override { begin("on_test_begin"); }
  void on_test_end(const Logs& logs) override { call("on_test_end", {}, logs); }
  void on_predict_begin() override { begin("on_predict_begin"); }
  void on_predict_end() override { call("on_predict_end"); }

  // The base's hooks tell the loop that this callback doesn't need every step.
  void on_train_batch_begin(const Steps& steps) override {
    if (!offer("on_train_batch_begin", steps.first)) Callback::on_train_batch_begin(steps);
  }
  void on_train_batch_end(const Steps& steps, const Logs& logs) override {
    if (!offer("on_train_batch_end", last(steps), logs)) Callback::on_train_batch_end(steps, logs);
  }
  void on_test_batch_begin(const Steps& steps) override {
    if (!offer("on_test_batch_begin", steps.first)) Callback::on_test_batch_begin(steps);
  }
  void on_test_batch_end(const Steps& steps, const Logs& logs) override {
    if (!offer("on_test_batch_end", last(steps), logs)) Callback::on_test_batch_end(steps, logs);
  }
  void on_predict_batch_begin(const Steps& steps) override {
    if (!offer("on_predict_batch_begin", steps.first)) Callback::on_predict_batch_begin(steps);
  }
  void on_predict_batch_end(const Steps& steps, const Logs& logs) override {
    if (!offer("on_predict_batch_end", last(steps))) Callback::on_predict_batch_end(steps, logs);
  }

  bool needs_every_step() const override { return true; }

 private:
  static std::int64_t last(const Steps& steps) { return steps.first + steps.count - 1; }

  /// Returns the logs that the hook added or changed.
  std::map<std::string, double> call(const char* hook, std::optional<std::int64_t> index = {},
                                     const Logs& logs = {}) const {
    const Arrays values = fetch(logs);
    const nb::gil_scoped_acquire gil;
    return nb::cast<std::map<std::string, double>>(
        hooks_.attr("call")(hook, index, from_logs(values)));
  }

  void begin(const char* hook) const {
    const nb::gil_scoped_acquire gil;
    hooks_.attr("begin")(hook, run().epochs, run().steps);
  }

  bool offer(const char* hook, std::int64_t index, const Logs& logs = {}) const {
    if (std::find(batch_hooks_.begin(), batch_hooks_.end(), hook) == batch_hooks_.end())
      return false;
    call(hook, index, logs);
    return true;
  }

  nb::object hooks_;
  std::vector<std::string> batch_hooks_;
};

template <class Options>
Options monitoring(const Keywords& read) {
  Options options;
  read("monitor", options.monitor)("mode", options.mode)("verbose", options.verbose);
  return options;
}

EarlyStopping make_early_stopping(const Keywords& read) {
  auto options = monitoring<EarlyStoppingOptions>(read);
  read("min_delta", options.min_delta)("patience", options.patience)("baseline", options.baseline);
  read("restore_best_weights", options.restore_best_weights);
  read("start_from_epoch", options.start_from_epoch);
  return EarlyStopping(options);
}

ModelCheckpoint make_model_checkpoint(const Keywords& read) {
  auto options = monitoring<ModelCheckpointOptions>(read);
  read("save_best_only", options.save_best_only)("save_weights_only", options.save_weights_only);
  read("save_freq", options.save_freq)("initial_value_threshold", options.initial_value_threshold);
  return ModelCheckpoint(to_path(read["filepath"]), options);
}

ReduceLROnPlateau make_reduce_on_plateau(const Keywords& read) {
  auto options = monitoring<ReduceLROnPlateauOptions>(read);
  read("factor", options.factor)("patience", options.patience)("min_delta", options.min_delta);
  read("cooldown", options.cooldown)("min_lr", options.min_lr);
  return ReduceLROnPlateau(options);
}

CSVLogger make_csv_logger(const Keywords& read) {
  CSVLoggerOptions options;
  read("separator", options.separator)("append", options.append);
  return CSVLogger(to_path(read["filename"]), options);
}

TensorBoard make_tensorboard(const Keywords& read) {
  TensorBoardOptions options;
  read("update_freq", options.update_freq);
  return TensorBoard(to_path(read["log_dir"]), options);
}

PlotCurves make_plot_curves(const Keywords& read) { return PlotCurves(to_path(read["filename"])); }

TerminateOnNaN make_terminate_on_nan(const Keywords& /*read*/) { return {}; }

template <class Class>
auto bind_built_in(nb::module_& module, const char* name, Class (*make)(const Keywords&)) {
  return nb::class_<Class, Callback>(module, name)
      .def("__init__", [make](Class* self, const nb::kwargs& given) {
        new (self) Class(make(Keywords(given)));
      });
}

}  // namespace

std::vector<CallbackRef> to_callbacks(nb::handle callbacks) {
  std::vector<CallbackRef> list;
  for (const nb::handle callback : callbacks) list.emplace_back(nb::cast<Callback&>(callback));
  list.emplace_back(Attention());
  return list;
}

void bind_callbacks(nb::module_& module) {
  const nb::class_<Callback> base(module, "Callback");
  nb::class_<StateKeeper, Callback>(module, "StateKeeper").def(nb::init<nb::object>());
  nb::class_<PythonCallback, Callback>(module, "PythonCallback").def(nb::init<nb::object>());
  bind_built_in(module, "EarlyStopping", make_early_stopping)
      .def_prop_ro("best", &EarlyStopping::best)
      .def_prop_ro("best_epoch", &EarlyStopping::best_epoch)
      .def_prop_ro("stopped_epoch", &EarlyStopping::stopped_epoch);
  bind_built_in(module, "ModelCheckpoint", make_model_checkpoint)
      .def_prop_ro("best", &ModelCheckpoint::best);
  bind_built_in(module, "ReduceLROnPlateau", make_reduce_on_plateau);
  bind_built_in(module, "CSVLogger", make_csv_logger);
  bind_built_in(module, "TensorBoard", make_tensorboard);
  bind_built_in(module, "PlotCurves", make_plot_curves);
  bind_built_in(module, "TerminateOnNaN", make_terminate_on_nan);
}

}  // namespace lockstep::python
