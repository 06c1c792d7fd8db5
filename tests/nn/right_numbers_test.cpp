#include <cmath>

#include "support/models.h"

// Where Keras's numbers are wrong, these are held to the definitions.
namespace lockstep {
namespace {

Model passing_on(const Shape& shape, const CompileOptions& options) {
  Sequential model({Input(shape), Identity()});
  model.compile(options);
  return model;
}

TEST(Crossentropy, AConfidentMistakeHasItsLossAndAGradient) {
  using Head = std::function<Tensor(const Tensor& logits)>;
  const Head of_softmax = [](const Tensor& z) { return softmax(z); };
  const Head of_sigmoid = [](const Tensor& z) { return sigmoid(z); };
  const Head moved = [](const Tensor& z) {
    const Tensor p = transpose(softmax(transpose(cast(z, DType::BFloat16)), 0));
    return reshape(stack({p}), z.shape());
  };
  struct Case {
    Loss loss;
    Head head;
    float value;
    std::vector<float> gradient;
  };
  const std::vector<Case> cases = {
      {"categorical_crossentropy", of_softmax, 80, {1, -1}},
      {"categorical_crossentropy", moved, 80, {1, -1}},
      {"categorical_crossentropy", of_sigmoid, 40, {0, -1}},
      {"sparse_categorical_crossentropy", of_softmax, 80, {1, -1}},
      {"binary_crossentropy", of_sigmoid, 40, {0.5, -0.5}},
      {"binary_crossentropy", of_softmax, 80, {1, -1}},
      {"kl_divergence", of_softmax, 80, {1, -1}},
      {BinaryFocalCrossentropy(), of_sigmoid, 40, {0.5, -0.5}},
      {CategoricalFocalCrossentropy(), of_softmax, 20, {0.25, -0.25}},
  };
  for (const Case& entry : cases) {
    SCOPED_TRACE(entry.loss.to_config().dump());
    const bool is_sparse = entry.loss.to_config()["config"].has("ignore_class");
    const std::vector<Array> results =
        run_function(Strategy::on("cpu"),
                     [&](const TensorList& x) {
                       const Tensor loss = entry.loss(x[1], entry.head(x[0]));
                       return TensorList{reshape(loss, {1}), gradients(loss, {x[0]})[0]};
                     },
                     {floats({40, -40}, {1, 2}), is_sparse ? floats({1}) : floats({0, 1}, {1, 2})});
    EXPECT_TRUE(are_close(results, {floats({entry.value}), floats(entry.gradient, {1, 2})}));
  }
}

TEST(Crossentropy, FindsTheLogitsOutsideAStep) {
  const Tensor p = reshape(sigmoid(constant(floats({50}))), {1, 1});
  EXPECT_FLOAT_EQ(Loss("binary_crossentropy")(zeros({1, 1}), p).value().item(), 50);
}

TEST(Crossentropy, LogitsGiveWhatModerateProbabilitiesGive) {
  const std::vector<std::function<Tensor(const Tensor&)>> heads = {
      [](const Tensor& z) { return softmax(z); },
      [](const Tensor& z) { return softmax(z, 1); },
      [](const Tensor& z) { return sigmoid(z); },
      [](const Tensor& z) {
        return reshape(softmax(reshape(z, {2, 2, 6})), z.shape());
      },
      [](const Tensor& z) {
        return concatenate({softmax(slice(z, 2, 0, 2)), softmax(slice(z, 2, 2, 4))}, 2);
      },
      [](const Tensor& z) { return softmax(where(arange(4) < 3, z, -INFINITY)); }};
  for (const char* name : {"categorical_crossentropy", "binary_crossentropy", "kl_divergence"}) {
    for (size_t i = 0; i < heads.size(); ++i) {
      const auto run = [&](bool hides_logits) {
        return run_function(Strategy::on("reference"),
                            [&](const TensorList& x) {
                              const Tensor p = heads[i](x[0]);
                              const Tensor loss =
                                  Loss(name)(one_hot(x[1], 4), hides_logits ? p + 0 : p);
                              return TensorList{loss, gradients(loss, {x[0]})[0]};
                            },
                            {random_normal({2, 3, 4}, 1), random_ids({2, 3}, 3, 2)});
      };
      EXPECT_TRUE(are_close(run(false), run(true))) << name << ", head " << i;
    }
  }
}

TEST(ClassWeight, WeighsEachStepOfASequence) {
  // As many steps as classes, so the labels have the shape of one-hot rows.
  const Array x = random_normal({2, 3, 2}, 1);
  const auto train = [&](const char* loss, int units, const Array& y, const Array& weights) {
    set_random_seed(1);
    Sequential model(
        {Input({3, 2}), Dense({.units = units, .activation = units > 1 ? "softmax" : "sigmoid"})});
    model.compile({.optimizer = "sgd", .loss = loss});
    FitOptions options{.shuffle = false, .verbose = 0};
    if (!weights.defined()) options.class_weight = {{0, 0.5}, {1, 4}};
    model.fit(weights.defined() ? Data(x, y, weights) : Data(x, y), options);
    return model.get_weights();
  };
  const Array labels = floats({0, 1, 0, 1, 1, 0}, {2, 3});
  const Array weights = floats({0.5, 4, 0.5, 4, 4, 0.5}, {2, 3});
  for (const auto& [loss, units] :
       {std::pair("sparse_categorical_crossentropy", 3), std::pair("binary_crossentropy", 1)}) {
    EXPECT_TRUE(are_identical(train(loss, units, labels, {}), train(loss, units, labels, weights)));
  }
  EXPECT_THAT(error_of([&] {
                train("binary_crossentropy", 2, Array::full({2, 3, 2}, 1), {});
              }),
              HasSubstr("one class in each row"));
}

TEST(Metrics, R2KeepsItsDigitsUnderALargeMean) {
  constexpr int kRows = 3000;
  const std::vector<float> noise = random_normal({kRows}, 1).to_vector();
  for (const int replicas : {1, 3}) {
    Model model = passing_on({1}, {.loss = "mse",
                                   .metrics = {R2Score({.name = "r2"})},
                                   .strategy = Strategy::on("cpu", {.replicas = replicas})});
    // The second mean shows that a reset forgets the first.
    for (const float level : {1e6F, -3e4F}) {
      std::vector<float> y;
      std::vector<float> x;
      double residual = 0;
      double sum = 0;
      double squares = 0;
      for (int i = 0; i < kRows; ++i) {
        y.push_back(level + static_cast<float>(i) / 500);
        x.push_back(y[i] + noise[i]);
        residual += std::pow(x[i] - y[i], 2);
        sum += y[i] - level;
        squares += std::pow(y[i] - level, 2);
      }
      EXPECT_NEAR(model.evaluate({floats(x, {kRows, 1}), floats(y)})["r2"],
                  1 - residual / (squares - sum * sum / kRows), 1e-4);
    }
    const Array constant = Array::full({70, 1}, 1234.567);
    EXPECT_EQ(model.evaluate({constant, constant})["r2"], 1);
    EXPECT_EQ(model.evaluate({Array::zeros({70, 1}), constant})["r2"], 0);
  }
}

TEST(Metrics, LeaveOutTheClassThatTheLossIgnores) {
  const Loss loss = SparseCategoricalCrossentropy({.from_logits = true, .ignore_class = 255});
  const Logs logs =
      passing_on({4, 2},
                 {.loss = loss,
                  .metrics = {"acc", SparseTopKCategoricalAccuracy({.k = 2, .name = "top"})}})
          .evaluate({floats({1, 0, 1, 0, 0, 1, 0, 1}, {1, 4, 2}), floats({0, 255, 0, 1}, {1, 4})});
  EXPECT_FLOAT_EQ(logs["acc"], 2.0F / 3);
  EXPECT_EQ(logs["top"], 1);
}

TEST(Metrics, AccuracyOfOneLogitSplitsAtZero) {
  Model model =
      passing_on({1}, {.loss = BinaryCrossentropy({.from_logits = true}), .metrics = {"accuracy"}});
  EXPECT_EQ(model.evaluate({floats({0.2, -0.2, 3, 3}, {4, 1}), floats({1, 0, 1, 0})})["accuracy"],
            0.75);
}

TEST(Metrics, CountsLeaveOutMaskedPositions) {
  const auto results = [](const std::vector<Array>& arguments) {
    return run_function(
        Strategy::on("cpu"),
        [](const TensorList& x) {
          TensorList values;
          for (const char* name : {"Precision", "TrueNegatives", "AUC", "RootMeanSquaredError"}) {
            const Metric metric(name);
            metric.update_state(x[1], x[0].with_mask(x[1] >= 0));
            values.push_back(metric.result());
          }
          return values;
        },
        arguments);
  };
  EXPECT_TRUE(
      are_close(results({floats({0.9, 0.2, 0.7, 0.6, 5, 0.1}, {1, 6, 1}),
                         floats({1, 0, 0, 1, -1, -1}, {1, 6})}),
                results({floats({0.9, 0.2, 0.7, 0.6}, {1, 4, 1}), floats({1, 0, 0, 1}, {1, 4})})));
}

TEST(Pooling, ARowOfPaddingAveragesToZeros) {
  const std::vector<Array> results =
      run_function(Strategy::on("cpu"),
                   [](const TensorList& x) {
                     const Tensor y = GlobalAveragePooling1D()(Tensors(x[0].with_mask(x[1] > 0)));
                     return TensorList{y, gradients(y, {x[0]})[0]};
                   },
                   {floats({1, 3, 5, 7}, {2, 2, 1}), floats({0, 0, 1, 1}, {2, 2})});
  EXPECT_TRUE(are_close(results, {floats({0, 6}, {2, 1}), floats({0, 0, 0.5, 0.5}, {2, 2, 1})}));
}

TEST(Objectives, AMeaninglessNumberIsAnErrorThatNamesTheCure) {
  const Array shares = floats({0.2, 0.7, 0.6, 0.1}, {2, 2});
  const Array logits = floats({0.2, -3, 0.6, 0.1}, {2, 2});
  const Array tags = floats({1, 1, 0, 1}, {2, 2});
  const Array signs = floats({1, -1, 1, 1}, {2, 2});
  const auto evaluate = [](const Loss& loss, const Metric& metric, const Data& data) {
    passing_on({2}, {.loss = loss, .metrics = {metric}}).evaluate(data);
  };
  struct Case {
    Loss loss;
    Metric metric;
    Data data;
    std::string message;
  };
  const std::vector<Case> cases = {
      {"binary_crossentropy", "mae", {shares, signs}, "label -1 is outside the range 0 to 1"},
      {BinaryFocalCrossentropy({.from_logits = true}), "mae", {logits, signs}, "label -1"},
      {"hinge", "Recall", {shares, signs}, "label -1"},
      {"sparse_categorical_crossentropy", "acc", {shares, floats({1, 0.5})}, "label 0.5"},
      {"mse", "AUC", {logits, tags}, "gave -3. For logits, give it from_logits=True"},
      {"mse", "Precision", {logits, tags}, "threshold of 0"},
      {"mse", "binary_accuracy", {logits, tags}, "threshold of 0"},
      {"mse", F1Score({.threshold = 0.5}), {logits, tags}, "sigmoid"},
      {"binary_crossentropy", "accuracy", {shares, tags}, "binary_accuracy"},
      {"mse", TopKCategoricalAccuracy({.k = 1}), {shares, tags}, "a row has 2 labels"},
  };
  for (const Case& entry : cases) {
    EXPECT_THAT(error_of([&] { evaluate(entry.loss, entry.metric, entry.data); }),
                HasSubstr(entry.message));
  }
  EXPECT_NO_THROW(evaluate("mse", Precision({.thresholds = {0}}), {logits, tags}));
  EXPECT_NO_THROW(evaluate("binary_crossentropy", "mae", {shares, signs, floats({0, 1})}));
}

}  // namespace
}  // namespace lockstep
