#include <numeric>

#include "support/testing.h"

// Models that are put together in C++.
namespace lockstep {
namespace {

TEST(Symbols, ArithmeticComputesAndSurvivesAFile) {
  const TemporaryFolder folder;
  const Symbol x = Input({2});
  Model model(x, -(1 - x * 2) / (Identity()(x) + 0.5));
  model.save(folder / "ops.keras");
  for (Model each : {model, load_model(folder / "ops.keras")}) {
    EXPECT_TRUE(are_close(each.predict(floats({1.5, 0}, {1, 2})), floats({1, -2}, {1, 2})));
    EXPECT_EQ(each.layers().size(), 2);
  }
}

TEST(Symbols, UnknownSizesMeetKnownOnes) {
  const Symbol steps = Input({kUnknown, 3});
  EXPECT_EQ(Add()({steps, Input({5, 3})}).shape(), (Shape{kUnknown, 5, 3}));
  EXPECT_EQ(Concatenate({.axis = 1})({steps, Input({5, 3})}).shape(),
            (Shape{kUnknown, kUnknown, 3}));
  EXPECT_EQ(Reshape({.target_shape = {-1, 35}})(steps).shape(), (Shape{kUnknown, kUnknown, 35}));
}

TEST(Symbols, BadUsesAreExplained) {
  const Symbol x = Input({4, 3});
  const Symbol wider = Input({4, 5});
  const auto by_keyword = [&] {
    MultiHeadAttention({.num_heads = 1, .key_dim = 2})(x,
                                                       {.tensors = Symbols::named({{"key", x}})});
  };
  const auto unknown_op = [] {
    Layer::from_config(Config::parse(R"({"module": "keras.src.ops.numpy", "class_name": "Dot"})"));
  };
  EXPECT_THAT(error_of([&] { Add()({x, wider}); }), HasSubstr("do not broadcast"));
  EXPECT_THAT(error_of([&] { Cropping1D({.cropping = 2})(x); }), HasSubstr("leaves nothing"));
  EXPECT_THAT(error_of([&] { GroupNormalization({.groups = 2})(x); }),
              HasSubstr("2 groups do not divide the 3 channels"));
  EXPECT_THAT(error_of([] { Conv2D({.filters = 1, .kernel_size = 1, .padding = "causal"}); }),
              HasSubstr("must be one of valid, same"));
  EXPECT_THAT(error_of([] { Bidirectional({.layer = Dense({.units = 1})}); }),
              HasSubstr("RNN, got Dense"));
  EXPECT_THAT(error_of(by_keyword), HasSubstr("\"key\" is its input number 3"));
  EXPECT_THAT(error_of(unknown_op), HasSubstr("(Dot): this op of keras.src.ops.numpy is not"));
}

TEST(Normalization, AdaptsToArraysAndDatasets) {
  const Array x = floats({1, 10, 2, 10, 3, 40, 6, 20}, {4, 2});
  const Normalization by_feature;
  by_feature.adapt(Dataset::from_arrays(x).batch(3));
  EXPECT_TRUE(are_close(by_feature.get_weights()[0], floats({3, 20})));
  EXPECT_TRUE(are_close(by_feature.get_weights()[1], floats({3.5, 150})));
  const Normalization overall({.axis = {}});
  overall.adapt(x);
  EXPECT_EQ(overall.get_weights()[0].item(), 11.5);
  EXPECT_THAT(error_of([&] {
                by_feature.adapt(Array::zeros({4, 3}));
              }),
              HasSubstr("expected sizes (2"));
  EXPECT_THAT(error_of([&] { overall.adapt(Dataset::from_arrays(x).repeat().batch(2)); }),
              HasSubstr("never ends"));
}

TEST(EinsumDense, TakesItsFansFromTheEquation) {
  const EinsumDense heads({.equation = "ab,bcd->acd", .output_shape = {8, 10}});
  heads(Input({120}));
  const std::vector<double> kernel = heads.get_weights()[0].to_vector<double>();
  const double variance =
      std::inner_product(kernel.begin(), kernel.end(), kernel.begin(), 0.0) / 9600;
  EXPECT_NEAR(variance, 2.0 / (120 + 80), 5e-4);
}

TEST(Networks, PoolingAfterAttentionStillSkipsPadding) {
  const Symbol ids = Input({kUnknown}, {.dtype = DType::Int32});
  const Symbol h = Embedding({.input_dim = 5, .output_dim = 4, .mask_zero = true})(ids);
  const Symbol attended = MultiHeadAttention({.num_heads = 2, .key_dim = 2})({h, h});
  Model model(ids, GlobalAveragePooling1D()(LayerNormalization()(Add()({h, attended}))));
  EXPECT_TRUE(are_close(model.predict(floats({3, 1, 0, 0}, {1, 4})),
                        model.predict(floats({3, 1}, {1, 2})).single()));
}

TEST(Networks, TrainInMixedPrecisionAndSurviveAFile) {
  const TemporaryFolder folder;
  const Symbol ids = Input({kUnknown}, {.dtype = DType::Int32});
  Symbol h = Embedding({.input_dim = 5, .output_dim = 4, .mask_zero = true})(ids);
  const Symbols encoded = LSTM({.units = 4, .return_state = true})(h);
  h = LSTM({.units = 4, .return_sequences = true})({h, encoded[1], encoded[2]});
  h = LayerNormalization()(Add()({h, MultiHeadAttention({.num_heads = 2, .key_dim = 2})({h, h})}));
  h = Bidirectional({.layer = GRU({.units = 2, .return_sequences = true})})(h);
  h = TimeDistributed({.layer = Dense({.units = 3})})(h);
  h = SeparableConv1D({.filters = 1, .kernel_size = 2})(Rescaling({.scale = {1, 2, 3}})(h));
  Model model(ids, GlobalAveragePooling1D()(h));
  model.set_dtype_policy("mixed_bfloat16");
  model.compile({.optimizer = Adam({.learning_rate = 0.02}), .loss = "mse"});
  const Array x = random_ids({16, 6}, 5, 1);
  const std::vector<double> losses =
      model.fit(x, Array::full({16, 1}, 3), {.epochs = 30, .verbose = 0})["loss"];
  EXPECT_LT(losses.back(), losses.front() / 4);
  model.save(folder / "model.keras");
  EXPECT_TRUE(are_identical(load_model(folder / "model.keras").predict(x).items(),
                            model.predict(x).items()));
}

}  // namespace
}  // namespace lockstep
