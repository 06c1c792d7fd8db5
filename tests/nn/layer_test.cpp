#include <numeric>
#include <sstream>

#include "support/testing.h"

namespace lockstep {
namespace {

struct GainOptions {
  double start = 1;
  void fields(Fields& field) { field("start", start, Rule::positive()); }
};

/// A user's layer, with a weight and a layer inside.
class Gain : public LayerDefinition {
 public:
  explicit Gain(const GainOptions& options) : options_(options) {}

  void build(const std::vector<Shape>& shapes) override {
    gain_ = add_weight("gain", {shapes[0].back()}, {Constant({options_.start})});
  }
  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    return inner_(inputs * gain_);
  }
  std::string class_name() const override { return "Gain"; }
  Config config() const override { return Fields::write(options_); }

 private:
  GainOptions options_;
  Variable gain_;
  Layer inner_ = add_layer("inner", Dense({.units = 1}));
};

TEST(Layers, AUsersLayerTrainsSavesAndLoads) {
  const TemporaryFolder folder;
  Sequential model({Input({3}), Layer(Gain({.start = 2}))});
  model.compile({.optimizer = SGD({.learning_rate = 0.05}), .loss = "mse"});
  const Array x = random_normal({64, 3}, 1);
  const std::vector<double> losses =
      model.fit(x, Array::zeros({64, 1}), {.epochs = 10, .verbose = 0})["loss"];
  EXPECT_LT(losses.back(), losses.front() / 10);

  model.save(folder / "gain.keras");
  EXPECT_THAT(error_of([&] { load_model(folder / "gain.keras"); }),
              HasSubstr("(Gain): this kind of layer is not supported"));
  register_layer("Gain",
                 [](const Config& config) { return Gain(Fields::read<GainOptions>(config)); });
  EXPECT_TRUE(are_identical(load_model(folder / "gain.keras").predict(x).items(),
                            model.predict(x).items()));
}

TEST(Layers, ErrorsNameTheLayerAndTheShapes) {
  const LSTM lstm({.units = 2, .name = "lstm"});
  lstm(Input({5, 3}));
  EXPECT_EQ(error_of([&] {
              lstm(Input({5, 4}));
            }).find("layer \"lstm\": expected input of shape (..., 3)"),
            0);
  EXPECT_EQ(error_of([] {
              LSTM({.units = 2, .name = "a"})
              (Input({5}));
            }),
            "layer \"a\": expected input of shape (batch, time, features), got (None, 5)");
  EXPECT_THAT(error_of([] {
                Conv2D({.filters = 1, .kernel_size = 5})(Input({4, 9, 1}));
              }),
              HasSubstr("spans 5 does not fit an axis of 4"));
  EXPECT_THAT(
      error_of([] { Model(Input({1}), Dense({.units = 1})(Input({1}, {.name = "other"}))); }),
      HasSubstr("depend on \"other\""));
  EXPECT_THAT(error_of([] { Dense({.units = 1, .activation = "rleu"}); }),
              HasSubstr("unknown activation \"rleu\""));
}

TEST(Layers, SummaryShowsShapesAndCounts) {
  const Sequential model(
      {Input({kUnknown, 9, 3}), Conv2D({.filters = 40, .kernel_size = 3, .name = "conv"}),
       BatchNormalization({.name = "norm"})},
      "tiny");
  std::ostringstream out;
  model.summary(out);
  EXPECT_THAT(out.str(),
              AllOf(HasSubstr("Model: \"tiny\""), HasSubstr("(None, None, 7, 40)    1,120"),
                    HasSubstr("Total params: 1,280"), HasSubstr("Non-trainable params: 80")));
}

TEST(Layers, FreezingTakesEffectAtTheNextStep) {
  Sequential model({Input({2}), Dense({.units = 2}), Dense({.units = 1})});
  model.compile({.optimizer = "adam", .loss = "mse"});
  const Array x = random_normal({4, 2}, 1);
  model.train_on_batch(x, Array::zeros({4}));
  model.layers()[0].set_trainable(false);
  const std::vector<Array> before = model.get_weights();
  model.train_on_batch(x, Array::zeros({4}));
  EXPECT_TRUE(are_identical(model.layers()[0].get_weights(), {before[0], before[1]}));
  EXPECT_FALSE(are_identical(model.layers()[1].get_weights(), {before[2], before[3]}));
}

TEST(Layers, DropoutDropsItsShareOnlyInTraining) {
  const Dropout dropout({.rate = 0.75, .noise_shape = Shape{kUnknown, 1}});
  const auto both = [&](const TensorList& x) -> TensorList {
    return {dropout(x[0], {.training = true}), dropout(x[0])};
  };
  const Array ones = Array::full({4000, 2}, 1);
  const std::vector<Array> outputs = run_function({}, both, {ones});
  const std::vector<float> kept = outputs[0].to_vector();
  EXPECT_THAT(kept, ::testing::Each(::testing::AnyOf(0, 4)));
  EXPECT_NEAR(std::count(kept.begin(), kept.end(), 4), 2000, 200);
  for (size_t i = 0; i < kept.size(); i += 2) ASSERT_EQ(kept[i], kept[i + 1]);
  EXPECT_TRUE(are_identical({outputs[1]}, {ones}));
}

TEST(Initializers, HaveTheSpreadThatTheyPromise) {
  const auto deviation = [](const Initializer& initializer) {
    const std::vector<double> values = initializer({3, 3, 20, 60}).to_vector<double>();
    return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
                     static_cast<double>(values.size()));
  };
  for (const auto& [name, variance] : std::map<const char*, double>{{"glorot_uniform", 2.0 / 720},
                                                                    {"glorot_normal", 2.0 / 720},
                                                                    {"he_normal", 2.0 / 180},
                                                                    {"lecun_uniform", 1.0 / 180},
                                                                    {"random_normal", 0.0025}}) {
    EXPECT_NEAR(deviation(name) / std::sqrt(variance), 1, 0.03) << name;
  }
  const auto gram = [](const TensorList& w) -> TensorList {
    return {matmul(w[0], transpose(w[0]))};
  };
  EXPECT_TRUE(are_close(run_function({}, gram, {Orthogonal()({6, 24})})[0],
                        Initializer("identity")({6, 6})));
}

}  // namespace
}  // namespace lockstep
