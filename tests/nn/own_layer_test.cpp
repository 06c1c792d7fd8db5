#include "support/testing.h"

// Layers of the user's that hold other layers.
namespace lockstep {
namespace {

/// Its parts come from the constructor and from build, and one runs only in training.
class Tower : public LayerDefinition {
 public:
  Tower() { head_.set_trainable(false); }

  void build(const std::vector<Shape>& shapes) override {
    scale_ = add_weight("scale", {shapes[1].back()}, {"ones"});
    add_layer("body", body_);
  }
  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    const Tensor joined = concatenate({words_(inputs[0]).single(), inputs[1] * scale_}, -1);
    const Tensor hidden = body_(ReLU()(joined));
    return head_(options.training ? helper_(hidden).single() : hidden);
  }
  std::string class_name() const override { return "Tower"; }

 private:
  Variable scale_;
  Layer words_ = add_layer("words", Embedding({.input_dim = 4, .output_dim = 2}));
  Layer helper_ = add_layer("helper", Dense({.units = 3}));
  Layer head_ = add_layer("head", Dense({.units = 1}));
  Layer body_ = Sequential({Dense({.units = 3}), Dense({.units = 3})});
};

std::vector<bool> trainable_flags(const Layer& layer) {
  std::vector<bool> flags;
  for (const Variable& weight : layer.weights()) flags.push_back(weight.trainable());
  return flags;
}

TEST(OwnLayers, LoadAsTheyWereSavedAloneOrInANetwork) {
  const TemporaryFolder folder;
  register_layer("Tower", [](const Config& /*config*/) { return Tower(); });
  const Arrays x = {random_ids({6}, 4, 1), random_normal({6, 2}, 2)};
  const Array y = random_normal({6, 1}, 3);
  for (const char* name : {"alone.keras", "inside.keras", "inside.h5"}) {
    const Layer tower = Tower();
    const Symbols inputs = {Input({}, {.dtype = DType::Int32}), Input({2})};
    Model model = name[0] == 'a' ? Model(tower) : Model(inputs, tower(inputs));
    model.compile({.optimizer = Adam({.learning_rate = 0.1}), .loss = "mse"});
    model.train_on_batch(x, y);
    tower.layers()[0].set_trainable(false);
    tower.layers()[2].set_trainable(true);
    tower.layers()[3].layers()[1].set_trainable(false);
    model.save(folder / name);

    const Warnings warnings;
    Model loaded = load_model(folder / name);
    EXPECT_THAT(warnings.messages, ElementsAre());
    EXPECT_EQ(trainable_flags(loaded), trainable_flags(model)) << name;
    for (Model each : {model, loaded}) each.train_on_batch(x, y);
    EXPECT_TRUE(are_identical(loaded.get_weights(), model.get_weights())) << name;
  }
}

TEST(OwnLayers, ABuiltInLayerAloneLoadsToo) {
  const TemporaryFolder folder;
  Model model(GRU({.units = 2}));
  const Array x = random_normal({3, 4, 2}, 1);
  const Arrays expected = model.predict(x);
  model.save(folder / "gru.keras");
  EXPECT_TRUE(are_identical(load_model(folder / "gru.keras").predict(x).items(), expected.items()));
}

/// Calls a layer that it does not declare.
class Borrower : public LayerDefinition {
 public:
  explicit Borrower(Layer inner) : LayerDefinition("borrower"), inner_(std::move(inner)) {}

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    return inner_(inputs);
  }
  std::string class_name() const override { return "Borrower"; }

 private:
  Layer inner_;
};

TEST(OwnLayers, APartWithoutAddLayerIsRefusedUnlessTheModelHoldsIt) {
  const TemporaryFolder folder;
  const Dense dense({.units = 2, .name = "stray"});
  const Array x = random_normal({4, 2}, 1);
  const auto names_the_cure =
      AllOf(HasSubstr(R"("borrower" calls "stray")"), HasSubstr("add_layer"));
  for (Model model :
       {Model(Borrower(dense)),
        Model(Sequential({Input({2}), Layer(Borrower(dense)), Dense({.units = 2})}))}) {
    model.compile({.optimizer = "sgd", .loss = "mse"});
    EXPECT_THAT(error_of([&] { model.train_on_batch(x, x); }), names_the_cure);
    EXPECT_THAT(error_of([&] { model.save(folder / "m.keras"); }), names_the_cure);
    EXPECT_THAT(error_of([&] { model.save_weights(folder / "m.weights.h5"); }), names_the_cure);
  }
  Sequential tied({Input({2}), Layer(Borrower(dense)), dense});
  Sequential once({Input({2}), dense});
  EXPECT_TRUE(are_close(tied.predict(x), once.predict(once.predict(x).single()).single()));
}

struct NotKerasFlatten : LayerDefinition {
  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    return -inputs.single();
  }
  std::string class_name() const override { return "Flatten"; }
};

TEST(OwnLayers, ANamesakeOfABuiltInLayerIsNeverSwapped) {
  const TemporaryFolder folder;
  Sequential({Input({1, 1}), Layer(NotKerasFlatten()), Flatten()}).save(folder / "m.keras");
  EXPECT_THAT(error_of([&] { load_model(folder / "m.keras"); }), HasSubstr("register_layer"));
  register_layer("Flatten", [](const Config& /*config*/) { return NotKerasFlatten(); });
  EXPECT_TRUE(are_close(load_model(folder / "m.keras").predict(floats({3}, {1, 1, 1})),
                        floats({-3}, {1, 1})));
}

TEST(WeightOptions, TakeEffectAtTheNextStep) {
  Sequential model({Input({1}), Dense({.units = 1, .kernel_initializer = "ones"})});
  const SGD optimizer({.learning_rate = 0.25});
  model.compile({.optimizer = optimizer, .loss = "mse"});
  const Array one = floats({1}, {1, 1});
  model.train_on_batch(one, one);
  model.set_weight_options(model.weights()[0], {.regularizer = L2(1)});
  EXPECT_EQ(model.train_on_batch(one, one)["loss"], 1);
  model.set_weight_options(model.weights()[1], {.trainable = false});
  model.train_on_batch(one, one);
  EXPECT_TRUE(are_identical(model.get_weights(), {floats({0.5}, {1, 1}), floats({0})}));
  EXPECT_THAT(error_of([&] { model.set_weight_options(Variable(one), {}); }),
              HasSubstr("not among the weights"));
  EXPECT_THAT(error_of([&] { optimizer.exclude_from_weight_decay(model.weights()); }),
              HasSubstr("before the first step"));
}

/// Its state is the sum so far, and its output twice that.
struct SummingCell : LayerDefinition {
  std::vector<int64_t> state_size() const override { return {1}; }
  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    const Tensor total = inputs[0] + inputs[1];
    return {2 * total, total};
  }
};

TEST(OwnLayers, ACellRunsInAnRnnAndSkipsMaskedSteps) {
  const RNN sums({.cell = Layer(SummingCell()), .return_sequences = true, .return_state = true});
  const auto run = [&](const TensorList& x) { return sums(Masking()(x[0])).items(); };
  const std::vector<Array> outputs = run_function({}, run, {floats({1, 0, 4}, {1, 3, 1})});
  EXPECT_THAT(outputs[0].to_vector(), ElementsAre(2, 2, 10));
  EXPECT_THAT(outputs[1].to_vector(), ElementsAre(5));
}

}  // namespace
}  // namespace lockstep
