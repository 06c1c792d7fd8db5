#include "support/models.h"

namespace lockstep {
namespace {

TEST(Callbacks, SeeEveryHookInOrder) {
  Recorder recorder;
  Model model = small_model({.steps_per_execution = 2});
  model.fit(small_batches(6),
            {.validation_data = small_batches(2), .callbacks = {recorder}, .verbose = 0});
  model.predict(small_batches(4), {.callbacks = {recorder}});
  EXPECT_EQ(join(recorder.events),
            "train, epoch 0, steps 0+2, /steps 2, steps 2+1, /steps 3, test, test steps 0+1, "
            "/test, /epoch 0, /train, "
            "predict, /predict steps 0+2, /predict");
}

TEST(Callbacks, OnlyThoseWithBatchHooksKeepStepsApart) {
  const auto executions = [](const CallbackRef& callback) {
    const Strategy strategy = Strategy::on("cpu");
    small_model({.strategy = strategy})
        .fit(small_batches(20), {.callbacks = {callback}, .verbose = 0});
    return strategy.statistics().executions;
  };
  EXPECT_EQ(executions(Recorder()), 10);
  EXPECT_EQ(executions(Callback()), 2);
}

TEST(Callbacks, StopTrainingWorksFromAnyHook) {
  for (const auto& [hook, steps] : std::map<std::string, int>{{"train", 0},
                                                              {"epoch 1", 3},
                                                              {"steps 1+1", 1},
                                                              {"/steps 2", 2},
                                                              {"test", 3},
                                                              {"test steps 0+1", 3},
                                                              {"/epoch 1", 6}}) {
    Model model = small_model();
    Recorder recorder;
    recorder.action = [&, stop_at = hook](const std::string& event) {
      if (event == stop_at) model.stop_training();
    };
    model.fit(
        small_batches(6),
        {.epochs = 5, .validation_data = small_batches(2), .callbacks = {recorder}, .verbose = 0});
    EXPECT_EQ(model.optimizer().iterations(), steps) << hook;
    EXPECT_EQ(recorder.events.back(), "/train");
  }
}

TEST(Callbacks, ACallToTheDeviceEndsWhereOneIsDue) {
  struct Saver : Callback {
    const TemporaryFolder folder;
    int64_t step_period() const override { return 15; }
    void on_train_batch_end(const Steps& steps, const Logs& /*logs*/) override {
      if (steps.total % 15 == 0) model().save(folder / text("{}.keras", steps.total));
    }
  } saver;
  small_model({.steps_per_execution = 10})
      .fit(small_batches(50), {.epochs = 2, .callbacks = {saver}, .verbose = 0});
  for (const int step : {15, 30, 45})
    EXPECT_EQ(load_model(saver.folder / text("{}.keras", step)).optimizer().iterations(), step);
}

TEST(Callbacks, MonitoringAnUnknownNameIsAnErrorBeforeAnyStep) {
  struct Watcher : Callback {
    std::vector<std::string> monitored() const override { return {"val_acc"}; }
  };
  Model model = small_model({.metrics = {"mae"}});
  EXPECT_THAT(error_of([&] {
                model.fit(small_batches(4),
                          {.validation_data = small_batches(2), .callbacks = {Watcher()}});
              }),
              AllOf(HasSubstr("\"val_acc\""), HasSubstr("loss, mae, val_loss, val_mae")));
  EXPECT_EQ(model.optimizer().iterations(), 0);
}

TEST(Callbacks, ChangesReachTheNextStepWithoutACompile) {
  const Strategy strategy = Strategy::on("cpu");
  Model model = identity_model(
      {.optimizer = SGD({.learning_rate = 0.0}), .loss = "mse", .strategy = strategy});
  Recorder recorder;
  recorder.action = [&](const std::string& event) {
    if (event != "/steps 1") return;
    model.set_weights({floats({8}, {1, 1})});
    model.optimizer().set_learning_rate(0.25);
  };
  model.fit(floats({1, 1}, {2, 1}), Array::zeros({2}),
            {.batch_size = 1, .callbacks = {recorder}, .verbose = 0});
  EXPECT_EQ(model.get_weights()[0].item(), 4);
  EXPECT_EQ(strategy.statistics().compilations, 1);
}

}  // namespace
}  // namespace lockstep
