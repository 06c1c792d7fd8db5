#include <cmath>

#include "support/models.h"
#include "train/callback_list.h"

namespace lockstep {
namespace {

using ::testing::ContainsRegex;
using ::testing::DoubleNear;
using ::testing::Not;
using ::testing::Pointwise;

/// Trains an epoch of 3 steps for each score, which later callbacks see as `log`.
History fit_with_scores(Model& model, const std::string& log, const std::vector<double>& scores,
                        const CallbackRef& callback, const Epochs& validation_freq = 1) {
  LambdaCallback script({.on_epoch_end = [&](int epoch, Logs& logs) {
    if (logs.has(log)) logs.set(log, scores[epoch]);
  }});
  return model.fit(small_batches(6), {.epochs = count_of(scores),
                                      .validation_data = small_batches(2),
                                      .validation_freq = validation_freq,
                                      .callbacks = {script, callback},
                                      .verbose = 0});
}

std::vector<std::string> files_in(const std::string& folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    names.push_back(entry.path().filename());
  std::sort(names.begin(), names.end());
  return names;
}

TEST(EarlyStopping, StopsWhenItsPatienceEnds) {
  struct Case {
    EarlyStoppingOptions options;
    std::vector<double> scores;
    size_t epochs;
    Epochs validation_freq = 1;
  };
  const std::vector<Case> cases = {
      {{}, {3, 2, 2, 1}, 3},
      {{.patience = 2}, {3, 4, 2, 5, 5, 1}, 5},
      {{.min_delta = 0.5, .patience = 2}, {3, 2.8, 2.6, 1}, 3},
      {{.patience = 2, .baseline = 1}, {4, 3, 2, 2, 0}, 4},
      {{.patience = 1, .start_from_epoch = 2}, {1, 2, 3, 4, 5}, 4},
      {{.patience = 1, .mode = "max"}, {1, 2, 1, 3}, 3},
      {{.patience = 2}, {NAN, 3, NAN, NAN, 1}, 4},
      {{.patience = 2}, {0, 1, 0, 2, 0, 3, 0, 4}, 6, 2},
      {{.monitor = "val_accuracy"}, {1, 2, 1, 3}, 3},
      {{.monitor = "root_mean_squared_error"}, {2, 1, 2, 0}, 3},
      {{.monitor = "val_mae"}, {2, 1, 2, 0}, 3},
  };
  Model model = small_model({.metrics = {"accuracy", "mae", RootMeanSquaredError()}});
  for (const auto& [options, scores, epochs, validation_freq] : cases) {
    const History history =
        fit_with_scores(model, options.monitor, scores, EarlyStopping(options), validation_freq);
    EXPECT_EQ(history.epochs.size(), epochs) << options.monitor << ": " << join(scores);
  }
}

TEST(EarlyStopping, RestoresTheBestWeights) {
  Model model = small_model();
  EarlyStopping stopping({.patience = 9, .restore_best_weights = true});
  fit_with_scores(model, "val_loss", {3, 1, 2, 2}, stopping);
  EXPECT_EQ(stopping.best_epoch(), 1);
  Model shorter = small_model();
  shorter.fit(small_batches(6), {.epochs = 2, .verbose = 0});
  EXPECT_TRUE(are_identical(model.get_weights(), shorter.get_weights()));
}

TEST(ModelCheckpoint, SavesTheBestOnly) {
  const TemporaryFolder folder;
  Model model = small_model();
  fit_with_scores(
      model, "val_loss", {0, 3, 0, 4, 0, 1.5, 0, NAN},
      ModelCheckpoint(folder / "{{a}}{epoch:02d}-{val_loss:.2f}.keras", {.save_best_only = true}),
      2);
  EXPECT_THAT(files_in(folder / ""), ElementsAre("{a}02-3.00.keras", "{a}06-1.50.keras"));
  EXPECT_EQ(load_model(folder / "{a}06-1.50.keras").optimizer().iterations(), 18);
}

TEST(ModelCheckpoint, SavesEverySoManySteps) {
  const TemporaryFolder folder;
  ModelCheckpoint whole(folder / "whole/{epoch}-{batch}.keras", {.save_freq = 15});
  ModelCheckpoint weights(folder / "{epoch}/last.weights.h5", {.save_weights_only = true});
  Model model = small_model({.steps_per_execution = 10});
  model.fit(small_batches(50), {.epochs = 2, .callbacks = {whole, weights}, .verbose = 0});
  EXPECT_THAT(files_in(folder / ""), ElementsAre("1", "2", "whole"));
  std::vector<int64_t> steps;
  for (const char* name : {"1-15", "2-5", "2-20"})
    steps.push_back(load_model(folder / text("whole/{}.keras", name)).optimizer().iterations());
  EXPECT_THAT(steps, ElementsAre(15, 30, 45));
  const Model other = small_model();
  other.load_weights(folder / "2/last.weights.h5");
  EXPECT_TRUE(are_identical(other.get_weights(), model.get_weights()));
}

TEST(ReduceLROnPlateau, WaitsCoolsDownAndKeepsItsMinimum) {
  Model model = small_model();
  const History history = fit_with_scores(
      model, "val_loss", {2, 2, 2, 2, 2, 2, 1, 1, 1, 1},
      ReduceLROnPlateau({.factor = 0.5, .patience = 2, .cooldown = 2, .min_lr = 0.002}));
  EXPECT_THAT(history["learning_rate"],
              Pointwise(DoubleNear(1e-9),
                        {0.01, 0.01, 0.01, 0.005, 0.005, 0.005, 0.0025, 0.0025, 0.0025, 0.002}));
}

TEST(LearningRateScheduler, SetsTheRateOfEachEpoch) {
  Model model = identity_model({.optimizer = SGD({.learning_rate = 0.5}), .loss = "mse"});
  const History history = model.fit(
      floats({1}, {1, 1}), floats({0}),
      {.epochs = 2,
       .callbacks = {LearningRateScheduler([](int /*epoch*/, double rate) { return rate / 2; })},
       .verbose = 0});
  EXPECT_THAT(history["learning_rate"], ElementsAre(0.25, 0.125));
  EXPECT_EQ(model.get_weights()[0].item(), 0.5 * 0.75);
}

TEST(TerminateOnNaN, EndsTrainingWithAWarning) {
  for (const bool stop_on_nan : {true, false}) {
    const Warnings warnings;
    Model model = identity_model({.loss = "mse", .stop_on_nan = stop_on_nan});
    model.fit(floats({1, 1, NAN, 1, 1}, {5, 1}), Array::zeros({5}),
              {.batch_size = 1,
               .epochs = 2,
               .shuffle = false,
               .callbacks = {TerminateOnNaN()},
               .verbose = 0});
    EXPECT_EQ(model.optimizer().iterations(), stop_on_nan ? 2 : 3);
    EXPECT_THAT(warnings.messages, ElementsAre(HasSubstr("NaN at step 3")));
  }
}

TEST(LambdaCallback, CallsItsFunctions) {
  std::string seen;
  const LambdaCallbackOptions hooks{
      .on_epoch_begin = [&](int epoch) { seen += text("[{}", epoch); },
      .on_epoch_end = [&](int /*epoch*/, Logs& /*logs*/) { seen += "]"; },
      .on_train_begin = [&] { seen += "<"; },
      .on_train_end = [&](const Logs& /*logs*/) { seen += ">"; },
      .on_train_batch_begin = [&](const Steps& /*steps*/) { seen += "("; },
      .on_train_batch_end = [&](const Steps& steps,
                                const Logs& /*logs*/) { seen += text("{})", steps.total); }};
  small_model().fit(small_batches(6), {.callbacks = {LambdaCallback(hooks)}, .verbose = 0});
  EXPECT_EQ(seen, "<[0(1)(2)(3)]>");
}

TEST(CSVLogger, HasValidationColumnsFromTheStartAndAppends) {
  const TemporaryFolder folder;
  const Metric formula("=A1;\"x\"", [](const Tensor& y, const Tensor&) { return y; });
  Model model = identity_model(
      {.optimizer = SGD({.learning_rate = 0.0}), .loss = "mse", .metrics = {formula}});
  const Data data(floats({1}, {1, 1}), floats({3}));
  for (const int first : {0, 2}) {
    model.fit(data, {.epochs = first + 2,
                     .initial_epoch = first,
                     .validation_data = data,
                     .validation_freq = 2,
                     .callbacks = {CSVLogger(folder / "log.csv", {';', true})},
                     .verbose = 0});
  }
  EXPECT_EQ(contents_of(folder / "log.csv"), R"(epoch;"'=A1;""x""";loss;"val_=A1;""x""";val_loss
0;3;4;NA;NA
1;3;4;3;4
2;3;4;NA;NA
3;3;4;3;4
)");
}

TEST(CSVLogger, AppendsToALogThatASpreadsheetSaved) {
  const TemporaryFolder folder;
  Model model = identity_model({.optimizer = SGD({.learning_rate = 0.0}), .loss = "mse"});
  const std::string saved = "\ufeff\"epoch\",\"my, notes\",\"loss\"\r\n7,good,1\r\n";
  write_file(folder / "log.csv", saved);
  model.fit(Data(floats({1}, {1, 1}), floats({3})),
            {.callbacks = {CSVLogger(folder / "log.csv", {.append = true})}, .verbose = 0});
  EXPECT_EQ(contents_of(folder / "log.csv"), saved + "0,NA,4\n");
}

TEST(TensorBoard, KeepsTheStepsBeforeAFailure) {
  const TemporaryFolder folder;
  Model model = identity_model({.loss = "mse"});
  const Data data(floats({1, 1, 1, 1, 1, NAN}, {6, 1}), Array::zeros({6}));
  EXPECT_THROW(model.fit(data, {.batch_size = 1,
                                .shuffle = false,
                                .callbacks = {TensorBoard(folder / "run", {.update_freq = 2})},
                                .verbose = 0}),
               Error);
  const std::vector<std::string> files = files_in(folder / "run/train");
  ASSERT_EQ(files.size(), 1);
  const std::string events = contents_of(folder / ("run/train/" + files[0]));
  // Each step is a field of its own, just before the summary.
  for (const char step : {1, 2, 3, 4, 5})
    EXPECT_EQ(events.find(std::string{'\x10', step, '\x2a'}) != std::string::npos, step % 2 == 0);
  EXPECT_THAT(events, HasSubstr("batch_loss"));
}

TEST(PlotCurves, GivesOddValuesFiniteCoordinates) {
  const TemporaryFolder folder;
  Model model = small_model();
  for (const std::vector<double>& scores : std::vector<std::vector<double>>{
           {0}, {2, 2}, {0, 5e-324}, {-1e308, 1e308}, {1, NAN, INFINITY, 2}, {NAN}}) {
    PlotCurves plot(folder / "curves.svg");
    LambdaCallback script(
        {.on_epoch_end = [&](int epoch, Logs& logs) { logs.set("loss", scores[epoch]); }});
    model.fit(small_batches(2),
              {.epochs = count_of(scores), .callbacks = {script, plot}, .verbose = 0});
    EXPECT_THAT(contents_of(folder / "curves.svg"),
                AllOf(HasSubstr("training"), Not(ContainsRegex("<[^>]*(nan|inf)"))))
        << join(scores);
  }
}

TEST(BuiltInCallbacks, MistakesAreErrorsBeforeAnyStep) {
  const TemporaryFolder folder;
  write_file(folder / "file", "epoch,other\n");
  const std::vector<std::pair<CallbackRef, std::string>> cases = {
      {EarlyStopping({.monitor = "val_acc"}), "only: loss, own, val_loss, val_own"},
      {EarlyStopping({.monitor = "val_own"}), "set the mode"},
      {ReduceLROnPlateau(), "follows a schedule"},
      {LearningRateScheduler([](int /*epoch*/, double rate) { return rate; }),
       "follows a schedule"},
      {ModelCheckpoint(folder / "{acc}.keras"), "\"acc\""},
      {ModelCheckpoint(folder / "{epoch.keras"), "unmatched brace"},
      {ModelCheckpoint(folder / "{loss:d}.keras"), "cannot format {loss:d}"},
      {ModelCheckpoint(folder / "model.txt"), ".keras"},
      {ModelCheckpoint(folder / "a.keras", {.save_best_only = true, .save_freq = 2}), "epoch ends"},
      {ModelCheckpoint(folder / "file/{epoch}.keras"), "cannot write"},
      {CSVLogger(folder / "file/log.csv"), "cannot write"},
      {CSVLogger(folder / "file", {.append = true}), "no column for \"loss\""},
      {TensorBoard(folder / "file"), "cannot write"},
      {PlotCurves(folder / "file/curves.svg"), "cannot write"},
  };
  const Metric own("own", [](const Tensor& y, const Tensor&) { return y; });
  const CosineDecay rate({.initial_learning_rate = 0.1, .decay_steps = 5});
  Model model =
      identity_model({.optimizer = SGD({.learning_rate = rate}), .loss = "mse", .metrics = {own}});
  const Data data(floats({1}, {1, 1}), floats({3}));
  for (const auto& entry : cases) {
    EXPECT_THAT(error_of([&] {
                  model.fit(data,
                            {.validation_data = data, .callbacks = {entry.first}, .verbose = 0});
                }),
                HasSubstr(entry.second));
  }
  EXPECT_EQ(model.optimizer().iterations(), 0);
}

TEST(BuiltInCallbacks, OnlyTheChiefWrites) {
  for (const bool is_chief : {false, true}) {
    const TemporaryFolder folder;
    Model model = small_model();
    const CallbackList callbacks(
        {ModelCheckpoint(folder / "model.keras"), CSVLogger(folder / "log.csv"),
         TensorBoard(folder / "board"), PlotCurves(folder / "curves.svg")},
        model, {.log_names = {"loss"}, .is_chief = is_chief});
    Logs logs{{"loss", 1.0}};
    callbacks.call(&Callback::on_train_begin);
    callbacks.call(&Callback::on_epoch_end, 0, logs);
    callbacks.call(&Callback::on_train_end, logs);
    EXPECT_EQ(files_in(folder / "").size(), is_chief ? 4 : 0);
  }
}

}  // namespace
}  // namespace lockstep
