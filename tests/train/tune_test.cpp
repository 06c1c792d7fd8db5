#include <cmath>

#include "support/models.h"

namespace lockstep {
namespace {

using ::testing::Contains;
using ::testing::IsEmpty;

const TuneOptions kQuickTuning{.batch_sizes = {4, 16}, .trial_steps = 20};

/// y is the sum of the 3 features, and noise.
Element noisy_sums(int64_t rows, double scale = 1) {
  const Array x = random_normal({rows, 3}, 1);
  const Array y = random_normal({rows, 1}, 2);
  for (int64_t i = 0; i < x.size(); ++i) {
    y.data<float>()[i / 3] += x.data<float>()[i];
    x.data<float>()[i] *= static_cast<float>(scale);
  }
  return {x, y};
}

Model linear_model(const Optimizer& optimizer, double start = 0) {
  Sequential model({Input({3}), Dense({.units = 1, .use_bias = false})});
  model.set_weights({Array::full({3, 1}, start)});
  model.compile({.optimizer = optimizer, .loss = "mse"});
  return model;
}

/// Has a second optimizer, a random stream, a metric and checks of its own. High rates fail one.
class TwoPlayers : public Model {
 public:
  explicit TwoPlayers(std::string loss_name)
      : Model(Sequential(
            {Input({3}), BatchNormalization(), Dropout({.rate = 0.2}), Dense({.units = 1})})),
        loss_name_(std::move(loss_name)) {
    compile({.optimizer =
                 Nadam({.learning_rate = ExponentialDecay({0.01, 10, 0.5}), .use_ema = true})});
  }

  Logs train_step(const Batch& batch) override {
    check(batch.y.single() < 100, batch.y, "a target of {}");
    const Tensor guess = (*this)(batch.x, {.training = true}) + offset_;
    check(abs(guess) < 10, guess, "a guess of {}");
    const Tensor loss = mean(square(guess - batch.y + 0.1 * noise_.normal(guess.shape())));
    second_.apply(gradients(loss, {offset_}));
    optimizer().apply(gradients(loss, trainable_variables()));
    mean_.update_state(loss);
    return {{loss_name_, mean_.result()}};
  }

  /// Shows all state: two steps without a reset, then a `fit` that takes a key of the global seed.
  std::vector<Array> go_on(const Element& rows) {
    const Step step = Strategy().compile([&](const Batch& batch) { return train_step(batch); });
    const Array total = step({rows, rows}).array(loss_name_);
    fit(rows.x, rows.y, {.batch_size = 16, .verbose = 0});
    std::vector<Array> state = get_weights();
    state.insert(state.end(), {total, offset_.value()});
    return state;
  }

 private:
  std::string loss_name_;
  Variable offset_{Array::zeros({})};
  Adam second_;
  RandomStream noise_;
  Mean mean_;
};

TEST(Tune, LeavesNoTraceWhetherItReturnsOrThrows) {
  const Element rows = noisy_sums(64);
  const Element bad = noisy_sums(640);
  bad.y[0].data<float>()[333] = 1000;
  const auto outcome = [&](const std::function<void(Model&)>& meanwhile) {
    set_random_seed(5);
    TwoPlayers model("loss");
    model.go_on(rows);
    meanwhile(model);
    return model.go_on(rows);
  };
  const std::vector<Array> expected = outcome([](Model&) {});
  EXPECT_TRUE(
      are_identical(outcome([&](Model& model) {
                      EXPECT_GE(tune(model, {rows.x, rows.y}, kQuickTuning).trials.size(), 3);
                    }),
                    expected));
  EXPECT_TRUE(are_identical(outcome([&](Model& model) {
                              EXPECT_THAT(error_of([&] {
                                            tune(model, {bad.x, bad.y}, kQuickTuning);
                                          }),
                                          HasSubstr("a target of 1000"));
                            }),
                            expected));
}

TEST(Tune, NoiseScaleMatchesTheGradientsOfSingleRows) {
  constexpr int kRows = 16384;
  const Element rows = noisy_sums(kRows);
  const std::vector<double> x = rows.x[0].to_vector<double>();
  const std::vector<double> y = rows.y[0].to_vector<double>();
  for (const double weight : {0.0, 0.7}) {
    std::array<double, 3> mean{};
    double mean_square = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      const size_t first = i - i % 3;
      const double error = weight * (x[first] + x[first + 1] + x[first + 2]) - y[i / 3];
      mean[i % 3] += 2 * error * x[i] / kRows;
      mean_square += std::pow(2 * error * x[i], 2) / kRows;
    }
    const double signal = mean[0] * mean[0] + mean[1] * mean[1] + mean[2] * mean[2];
    const double expected = (mean_square - signal) / signal;

    // 1,024 batches of 3 gradients estimate a variance within about 3%.
    Model model = linear_model(SGD({.clipvalue = 0.01}), weight);
    const Tuning found = tune(model, {rows.x, rows.y}, {.batch_sizes = {16}, .trial_steps = 8192});
    EXPECT_NEAR(found.initial_noise_scale.value_or(0), expected, 0.1 * expected);
  }
}

// SGD on features of scale s is stable below a rate of 1 / s^2.
TEST(Tune, FindsARateThatSuitsTheCurvature) {
  for (const double scale : {0.3, 100.0}) {
    const Element rows = noisy_sums(8192, scale);
    Model model = linear_model(SGD());
    const Tuning found = tune(model, {rows.x, rows.y}, {.batch_sizes = {32}});
    EXPECT_THAT(found.caveats, ::testing::Each(HasSubstr("noise")));
    EXPECT_GT(found.learning_rate * scale * scale, 0.003);
    EXPECT_LT(found.learning_rate * scale * scale, 0.5);
  }
}

TEST(Tune, TakesAnyData) {
  for (const int rows : {1, 3, 20}) {
    const Element few = noisy_sums(rows);
    Model model = small_model({.strategy = Strategy::on("cpu", {.replicas = 2})});
    const Tuning found = tune(model, {few.x, few.y}, {.trial_steps = 10});
    EXPECT_EQ(found.batch_size % 2, 0);
    EXPECT_LE(found.batch_size, std::max(rows, 2));
    EXPECT_THAT(found.caveats, Contains(HasSubstr("several times")));
    EXPECT_THAT(found.to_svg(), ::testing::Not(HasSubstr("nan")));
  }

  Sequential pooling({Input({kUnknown, 3}), GlobalAveragePooling1D(), Dense({.units = 1})});
  pooling.compile({.loss = "mse"});
  int given = 0;
  const Dataset once = Dataset::from_generator(Generator([&]() -> std::optional<Element> {
    if (given == 9) return std::nullopt;
    ++given;
    return Element{random_normal({8, given % 3 == 0 ? 2 : 5, 3}, given), random_normal({8, 1}, 0)};
  }));
  EXPECT_THAT(tune(pooling, once, kQuickTuning).caveats, Contains(HasSubstr("48 rows of (5, 3)")));
  EXPECT_EQ(pooling.fit(once, {.verbose = 0}).steps, 9);

  Sequential model({Dense({.units = 1})});
  model.compile({.loss = "mse"});
  EXPECT_EQ(
      tune(model, small_batches(64).repeat(), {.batch_sizes = {32}, .trial_steps = 10}).batch_size,
      32);
  EXPECT_THAT(error_of([&] { tune(model, small_batches(8).take(0)); }),
              HasSubstr("the data is empty"));
}

TEST(Tune, SaysWhatItCouldNotMeasure) {
  const Element rows = noisy_sums(512);
  TwoPlayers nameless("score");
  Tuning found = tune(nameless, {rows.x, rows.y}, kQuickTuning);
  EXPECT_THAT(found.caveats, Contains(HasSubstr("nothing named \"loss\"")));
  EXPECT_THAT(found.trials, IsEmpty());
  EXPECT_FLOAT_EQ(found.learning_rate, 0.01);
  EXPECT_TRUE(found.initial_noise_scale);

  Model broken = linear_model(SGD(), NAN);
  found = tune(broken, {rows.x, rows.y}, kQuickTuning);
  EXPECT_THAT(found.caveats, Contains(HasSubstr("The loss is NaN before any training")));
  EXPECT_TRUE(Config::parse(found.to_json())["noise_scale"].is_null());

  Model trained = linear_model(SGD(), 1);
  found = tune(trained, {rows.x, rows.y}, kQuickTuning);
  EXPECT_THAT(found.caveats, Contains(HasSubstr("no learning rate lowered the loss")));
  EXPECT_LE(found.learning_rate, 0.01);

  const int64_t most = found.speeds[0].memory_bytes;
  found = tune(trained, {rows.x, rows.y}, {.batch_sizes = {4, 256}, .max_memory_bytes = most});
  EXPECT_EQ(found.batch_size, 4);
  EXPECT_THAT(found.caveats, Contains(HasSubstr("Batches of 256 and above were left out")));

  Sequential fixed({Input({3}, {.batch_size = 5}), Dense({.units = 1})});
  fixed.compile({.loss = "mse"});
  EXPECT_EQ(tune(fixed, {rows.x, rows.y}, {.trial_steps = 10}).batch_size, 5);
}

TEST(Tune, ScalesLearningRates) {
  EXPECT_DOUBLE_EQ(scale_learning_rate(0.1, 256, 8192, ScalingRule::Linear), 3.2);
  EXPECT_DOUBLE_EQ(scale_learning_rate(0.004, 1024, 64, ScalingRule::SquareRoot), 0.001);
  EXPECT_THAT(error_of([] { scale_learning_rate(0.1, 0, 8, ScalingRule::Linear); }),
              HasSubstr("got 0 and 8"));
}

}  // namespace
}  // namespace lockstep
