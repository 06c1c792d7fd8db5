#include <cmath>

#include "support/models.h"

namespace lockstep {
namespace {

/// A dataset that starts again for each pass, with the next of `lengths` batches.
Dataset passes_of(const std::vector<int>& lengths) {
  return Dataset::from_generator([lengths, pass = size_t{0}]() mutable -> Generator {
    return [iterator = small_batches(2 * lengths.at(pass++)).iterate()]() mutable {
      return iterator.next();
    };
  });
}

TEST(Fit, AnEpochsLossWeighsEachRowAlike) {
  Model model =
      identity_model({.optimizer = SGD({.learning_rate = 0.0}), .loss = "mse", .metrics = {"mae"}});
  const Data data(floats({2, 2, 1}, {3, 1}), Array::zeros({3}));
  ::testing::internal::CaptureStdout();
  const History history =
      model.fit(data, {.batch_size = 2, .epochs = 2, .shuffle = false, .verbose = 1});
  EXPECT_THAT(::testing::internal::GetCapturedStdout(),
              AllOf(HasSubstr("Epoch 2/2 1/2 [==========..........]"), HasSubstr("left"),
                    HasSubstr("step - loss: 3.0000 - mae: 1.6667")));
  EXPECT_THAT(history["loss"], ElementsAre(3, 3));
  EXPECT_EQ(model.evaluate(data, {.batch_size = 2})["loss"], 3);
}

TEST(Fit, StepsPerExecutionChangesNoBit) {
  Model plain = small_model({.steps_per_execution = 1});
  const History expected = plain.fit(small_batches(9), {.epochs = 2, .verbose = 0});
  for (const int steps : {0, 1, 2, 7, 100}) {
    for (const Dataset& data : {small_batches(9), of_unknown_length(small_batches(9))}) {
      Model model = small_model({.steps_per_execution = steps});
      EXPECT_EQ(model.fit(data, {.epochs = 2, .verbose = 0}).history, expected.history);
      EXPECT_EQ(model.optimizer().iterations(), 10);
      EXPECT_TRUE(are_identical(model.get_weights(), plain.get_weights())) << steps;
      EXPECT_TRUE(are_identical(model.predict(data).items(), plain.predict(data).items())) << steps;
    }
  }
}

TEST(Fit, ManyStepsShareOneCallToTheDevice) {
  const Strategy strategy = Strategy::on("cpu");
  small_model({.steps_per_execution = 4, .strategy = strategy})
      .fit(of_unknown_length(small_batches(20)), {.verbose = 0});
  EXPECT_EQ(strategy.statistics().executions, 3);
  EXPECT_EQ(strategy.statistics().compilations, 1);
}

TEST(Fit, PassesMayDifferInLength) {
  const Warnings warnings;
  EXPECT_EQ(small_model().fit(passes_of({5, 3, 6}), {.epochs = 3, .verbose = 0}).steps, 14);
  EXPECT_TRUE(warnings.messages.empty());
}

TEST(Fit, WithStepsPerEpochTheDataCarriesOn) {
  const Warnings warnings;
  Model model = identity_model({.optimizer = SGD({.learning_rate = 0.0}), .loss = "mae"});
  const Dataset data =
      Dataset::from_arrays(floats({1, 2, 3, 4}, {4, 1}), Array::zeros({4})).batch(1);
  EXPECT_THAT(model.fit(data, {.epochs = 3, .steps_per_epoch = 2, .verbose = 0})["loss"],
              ElementsAre(1.5, 3.5, 1.5));
  EXPECT_TRUE(warnings.messages.empty());
}

TEST(Fit, DataThatEndsInsideAnEpochStopsTraining) {
  const Warnings warnings;
  const History history =
      small_model().fit(small_batches(10), {.epochs = 4, .steps_per_epoch = 3, .verbose = 0});
  EXPECT_THAT(history.epochs, ElementsAre(0, 1));
  EXPECT_EQ(history.steps, 5);
  EXPECT_THAT(warnings.messages,
              ElementsAre(AllOf(HasSubstr("12 batches"), HasSubstr("repeat()"))));
}

TEST(Fit, AOneShotSourceLosesNoRowAndMakesNoEmptyEpoch) {
  const Warnings warnings;
  Sequential unbuilt({Dense({.units = 1})});
  unbuilt.compile({.loss = "mse"});
  const Dataset once = Dataset::from_generator(
      [iterator = small_batches(10).iterate()]() mutable { return iterator.next(); });
  const History history = unbuilt.fit(once, {.epochs = 2, .verbose = 0});
  EXPECT_EQ(history.steps, 5);
  EXPECT_THAT(history.epochs, ElementsAre(0));
  EXPECT_EQ(warnings.messages.size(), 1);
}

TEST(Fit, ValidationFollowsItsOptions) {
  Model model = identity_model({.optimizer = SGD({.learning_rate = 0.0}), .loss = "mae"});
  const Data data(floats({1, 2, 3, 4, 5, 6, 7, 8}, {8, 1}), Array::zeros({8}));
  const std::optional<double> skipped;
  History history = model.fit(data, {.epochs = 5,
                                     .initial_epoch = 1,
                                     .validation_split = 0.25,
                                     .validation_freq = 2,
                                     .verbose = 0});
  EXPECT_THAT(history.history["val_loss"], ElementsAre(7.5, skipped, 7.5, skipped));
  EXPECT_THAT(history["loss"], ::testing::Each(3.5));

  const Dataset shuffled =
      Dataset::from_arrays(data.arrays().x, data.arrays().y).shuffle(8).batch(1).repeat();
  history = model.fit(data, {.epochs = 4,
                             .validation_data = shuffled,
                             .validation_steps = 3,
                             .validation_freq = {1, 2, 4},
                             .verbose = 0});
  const double first = history["val_loss"][0];
  EXPECT_THAT(history.history["val_loss"], ElementsAre(first, first, skipped, first));
}

TEST(Fit, BadDataIsAnErrorBeforeAnyStep) {
  Model model = small_model();
  const auto failure = [&](const Data& data, const FitOptions& options = {}) {
    return error_of([&] { model.fit(data, options); });
  };
  EXPECT_THAT(failure({Array::zeros({0, 3}), Array::zeros({0})}), HasSubstr("the data is empty"));
  EXPECT_THAT(failure({Array::zeros({4, 5}), Array::zeros({4})}),
              HasSubstr("of shape (None, 3), got (4, 5)"));
  EXPECT_THAT(failure({Array::zeros({4, 3}), Array::zeros({4, 2})}),
              HasSubstr("targets have shape (4, 2), but the model's output has shape (4, 1)"));
  EXPECT_THAT(failure(Array::zeros({4, 3})), HasSubstr("no targets"));
  EXPECT_THAT(failure(small_batches(4).repeat()), HasSubstr("steps_per_epoch must be set"));
  EXPECT_THAT(
      failure(small_batches(4), {.validation_data = {Array::zeros({4, 2}), Array::zeros({4})}}),
      AllOf(HasSubstr("validation data"), HasSubstr("(4, 2)")));
  EXPECT_EQ(model.optimizer().iterations(), 0);
}

TEST(Fit, ALabelOrTokenOutOfRangeIsNamed) {
  Sequential model({Input({2}, {.dtype = DType::Int32}),
                    Embedding({.input_dim = 10, .output_dim = 2, .name = "words"}), Flatten(),
                    Dense({.units = 3, .activation = "softmax"})});
  model.compile({.loss = "sparse_categorical_crossentropy"});
  const Array ids = floats({1, 2, 3, 4}, {2, 2});
  EXPECT_THAT(error_of([&] {
                model.fit(ids, floats({0, 3}), {.verbose = 0});
              }),
              HasSubstr("label 3 is outside the range 0 to 2"));
  EXPECT_THAT(error_of([&] {
                model.evaluate({ids, floats({-1, 0})});
              }),
              HasSubstr("label -1 is outside"));
  EXPECT_THAT(error_of([&] {
                model.predict(floats({1, 10}, {1, 2}));
              }),
              HasSubstr("words\": the token id 10 is outside the range 0 to 9"));
}

TEST(Fit, ALossThatIsNotFiniteStopsTheRun) {
  const TemporaryFolder folder;
  const FitOptions options{.batch_size = 1, .shuffle = false, .verbose = 0};
  const Array y = Array::zeros({4});
  Model model = identity_model(
      {.optimizer = SGD({.learning_rate = 0.25}), .loss = "mse", .steps_per_execution = 100});
  EXPECT_THAT(error_of([&] {
                model.fit(floats({1, 1, NAN, 1}, {4, 1}), y, options);
              }),
              AllOf(HasSubstr("loss is NaN at step 3"), HasSubstr("held NaN in x")));
  EXPECT_EQ(model.get_weights()[0].item(), 0.25);
  EXPECT_THAT(error_of([&] {
                model.fit(floats({1, 1e30, 1, 1}, {4, 1}), y, options);
              }),
              AllOf(HasSubstr("loss is inf at step 2"), HasSubstr("was finite")));

  model.compile({.optimizer = SGD(), .loss = "mse", .stop_on_nan = false});
  EXPECT_TRUE(std::isnan(model.fit(floats({1, 1, NAN, 1}, {4, 1}), y, options)["loss"][0]));
  model.compile({.loss = "mse"});
  write_file(folder / "good.keras", "good");
  EXPECT_THAT(error_of([&] { model.save(folder / "good.keras"); }), HasSubstr("holds NaN"));
  EXPECT_EQ(contents_of(folder / "good.keras"), "good");
}

TEST(Fit, TrainOnBatchLogsThatBatchAlone) {
  Model model = identity_model({.optimizer = SGD({.learning_rate = 0.25}), .loss = "mse"});
  EXPECT_EQ(model.train_on_batch(floats({1}, {1, 1}), floats({0}))["loss"], 1);
  EXPECT_EQ(model.train_on_batch(floats({1}, {1, 1}), floats({0}), floats({2}))["loss"], 0.5);
}

}  // namespace
}  // namespace lockstep
