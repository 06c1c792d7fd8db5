#include "support/models.h"

namespace lockstep {
namespace {

TEST(ClassWeight, WeighsTrainingRowsByTheirClass) {
  const Array x = random_normal({5, 3}, 1);
  const Array labels = floats({0, 2, 1, 2, 0});
  const Array one_hot_rows = floats({1, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 1, 1, 0, 0}, {5, 3});
  for (const bool is_sparse : {true, false}) {
    const Array& y = is_sparse ? labels : one_hot_rows;
    const auto train = [&](const Data& data, const std::map<int, double>& class_weight) {
      set_random_seed(1);
      Sequential model({Input({3}), Dense({.units = 3, .activation = "softmax"})});
      model.compile(
          {.optimizer = "sgd",
           .loss = is_sparse ? "sparse_categorical_crossentropy" : "categorical_crossentropy"});
      const History history = model.fit(data, {.batch_size = 2,
                                               .shuffle = false,
                                               .validation_data = {x, y},
                                               .class_weight = class_weight,
                                               .verbose = 0});
      std::vector<Array> results = model.get_weights();
      append(results, std::array{Array(history["loss"]), Array(history["val_loss"])});
      return results;
    };
    const std::vector<Array> weighted = train({x, y}, {{0, 0.5}, {2, 3}});
    EXPECT_TRUE(are_identical(weighted, train({x, y, floats({0.5, 3, 1, 3, 0.5})}, {})));
    EXPECT_FALSE(are_close(weighted, train({x, y}, {})));
  }
}

TEST(Schedules, OneOfYourOwnSetsEachStep) {
  const LearningRate rate([](const Tensor& step) { return 0.25 / (step + 1); });
  Model model = identity_model({.optimizer = SGD({.learning_rate = rate}), .loss = "mse"});
  model.fit(floats({1, 1}, {2, 1}), Array::zeros({2}), {.batch_size = 1, .verbose = 0});
  EXPECT_EQ(model.get_weights()[0].item(), 0.5 * 0.75);
  EXPECT_FLOAT_EQ(model.optimizer().learning_rate(), 0.25 / 3);
}

TEST(Schedules, StairsEndOnTheirStep) {
  for (const int period : {1, 41, 47, 1000}) {
    const ExponentialDecay rate(
        {.initial_learning_rate = 8, .decay_steps = period, .decay_rate = 0.5, .staircase = true});
    const std::vector<Array> rates = run_function(
        Strategy::on("cpu"), [&](const TensorList& x) { return TensorList{rate.schedule()(x[0])}; },
        {Array(std::vector{period - 1, period, 3 * period}).astype(DType::Float32)});
    EXPECT_TRUE(are_close(rates[0], floats({8, 4, 1}))) << period;
  }
}

// Keras's own file drops this delta, so only ours can carry one.
TEST(Losses, AMetricKeepsTheOptionsOfItsLoss) {
  const TemporaryFolder folder;
  identity_model({.loss = Huber({.delta = 2}), .metrics = {Huber({.delta = 0.5})}})
      .save(folder / "model.keras");
  const Logs logs = load_model(folder / "model.keras").evaluate({floats({4}, {1, 1}), floats({0})});
  EXPECT_EQ(logs["loss"], 2 * (4 - 1));
  EXPECT_EQ(logs["huber"], 0.5 * (4 - 0.25));
}

TEST(Metrics, MeansLeaveOutMaskedPositions) {
  const std::vector<Array> results =
      run_function(Strategy::on("cpu"),
                   [](const TensorList& x) {
                     TensorList values;
                     for (const char* name : {"mae", "accuracy", "hinge", "cosine_similarity"}) {
                       const Metric metric(name);
                       metric.update_state(ones_like(x[0]), x[0].with_mask(x[1] > 0));
                       values.push_back(metric.result());
                     }
                     return TensorList{stack(values)};
                   },
                   {floats({1, 3, -1, -9}, {2, 2, 1}), floats({1, 1, 1, 0}, {2, 2})});
  EXPECT_TRUE(are_close(results[0], floats({4.0F / 3, 2.0F / 3, 2.0F / 3, 1.0F / 3})));
}

TEST(Objectives, BadOptionsAreErrors) {
  const auto evaluate = [](const Metric& metric) {
    identity_model({.loss = "mse", .metrics = {metric}})
        .evaluate({floats({4}, {1, 1}), floats({0})});
  };
  const std::vector<std::pair<std::function<void()>, std::string>> cases = {
      {[] { CosineDecay({.initial_learning_rate = 1}); }, "\"decay_steps\": must be above 0"},
      {[] {
         PiecewiseConstantDecay({.boundaries = {1, 2}, .values = {1, 2}});
       },
       "need 3 values"},
      {[] {
         PiecewiseConstantDecay({.boundaries = {2, 1}, .values = {1, 2, 3}});
       },
       "must rise"},
      {[] {
         Precision({.thresholds = {0.5, 2}});
       },
       "at most 1, got 2"},
      {[&] { evaluate(Precision({.top_k = 2})); }, "only 1 classes"},
      {[&] { evaluate(Recall({.class_id = 1})); }, "class_id is 1"},
      {[&] {
         evaluate(AUC({.label_weights = {1, 2}}));
       },
       "2 label_weights"},
  };
  for (const auto& [action, message] : cases) EXPECT_THAT(error_of(action), HasSubstr(message));
}

}  // namespace
}  // namespace lockstep
