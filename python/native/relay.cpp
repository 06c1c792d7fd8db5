// Hands the events of the engine's loop to a `keras_lockstep.src.trainer.relay.Relay`.
#include "bindings.h"
#include "call.h"
#include "train/model_state.h"

namespace lockstep::python {
namespace {

class Relay : public Callback {
 public:
  Relay(nb::object target, int phase)
      : target_(std::move(target)),
        watched_(nb::cast<std::vector<bool>>(target_.attr("watches_steps"))),
        phase_(static_cast<Phase>(phase)) {}

  void on_epoch_begin(int epoch) override { call("begin_epoch", epoch); }
  void on_epoch_end(int epoch, Logs& logs) override {
    const nb::gil_scoped_acquire gil;
    const Arrays values = to_arrays(target_.attr("end_epoch")(epoch));
    logs = {};
    for (size_t i = 0; i < values.size(); ++i) logs.set(values.names()[i], values[i]);
  }
  void on_test_begin() override {
    phase_ = Phase::Test;
    call("begin_test");
  }
  void on_test_end(const Logs& /*logs*/) override {
    phase_ = Phase::Train;
    call("end_test");
  }

  void on_train_batch_begin(const Steps& steps) override { begin(Phase::Train, steps); }
  void on_test_batch_begin(const Steps& steps) override { begin(Phase::Test, steps); }
  void on_predict_batch_begin(const Steps& steps) override { begin(Phase::Predict, steps); }
  void on_train_batch_end(const Steps& steps, const Logs& logs) override {
    end(Phase::Train, steps, logs);
  }
  void on_test_batch_end(const Steps& steps, const Logs& logs) override {
    end(Phase::Test, steps, logs);
  }
  void on_predict_batch_end(const Steps& steps, const Logs& logs) override {
    end(Phase::Predict, steps, logs);
  }

  bool on_non_finite_loss(const std::string& message) override {
    const nb::gil_scoped_acquire gil;
    return nb::cast<bool>(target_.attr("ends_quietly")(from_text(message)));
  }
  bool needs_every_step() const override { return watched_.at(static_cast<size_t>(phase_)); }
  std::string checkpoint_name() const override { return {}; }

 private:
  template <class... Arguments>
  void call(const char* method, const Arguments&... arguments) const {
    const nb::gil_scoped_acquire gil;
    target_.attr(method)(arguments...);
  }

  void begin(Phase phase, const Steps& steps) const {
    call("begin_steps", static_cast<int>(phase), steps.first);
  }

  void end(Phase phase, const Steps& steps, const Logs& logs) const {
    const Arrays values = fetch(logs);
    const nb::gil_scoped_acquire gil;
    target_.attr("end_steps")(static_cast<int>(phase), steps.first + steps.count - 1,
                              values.empty() ? nb::object(nb::dict()) : from_arrays(values));
  }

  nb::object target_;
  /// For each phase, whether a callback needs each of its steps.
  std::vector<bool> watched_;
  Phase phase_;
};

}  // namespace

void bind_relay(nb::module_& module) {
  nb::class_<Relay, Callback>(module, "Relay").def(nb::init<nb::object, int>());
}

}  // namespace lockstep::python
