#include "support/cpu_checks.h"

namespace lockstep {
namespace {

/// Blocks with a mask, random numbers, moving averages and a loss of their own.
Model remat_blocks(int64_t length, int blocks) {
  set_random_seed(1);
  const Symbol tokens = Input({length}, {.dtype = DType::Int32});
  Symbol x = Embedding({.input_dim = 9, .output_dim = 16, .mask_zero = true})(tokens);
  for (int block = 0; block < blocks; ++block) {
    const Symbol attended =
        MultiHeadAttention({.num_heads = 2, .key_dim = 8, .dropout = 0.1})({x, x});
    const Layer mix = Sequential(
        {Dense({.units = 64, .activation = "gelu"}), Dropout({.rate = 0.2}), Dense({.units = 16}),
         ActivityRegularization({.l2 = 0.01}), BatchNormalization()},
        text("mix{}", block));
    x = Add()({x, mix(attended)});
  }
  Model model(tokens, Dense({.units = 9, .activation = "softmax"})(x));
  model.compile({.optimizer = SGD(), .loss = "sparse_categorical_crossentropy"});
  return model;
}

void remat_each_layer(const Model& model) {
  for (const Layer& layer : model.layers()) layer.set_remat(true);
}

TEST(LayerRemat, ChangesNoResult) {
  const auto trained = [](const std::function<void(const Model&)>& choose) {
    Model model = remat_blocks(6, 2);
    choose(model);
    const History history = model.fit(random_ids({4, 6}, 9, 1), random_ids({4, 6}, 9, 2),
                                      {.batch_size = 2, .verbose = 0});
    std::vector<Array> results = model.get_weights();
    results.emplace_back(history["loss"]);
    return results;
  };
  const std::vector<Array> expected = trained([](const Model& /*model*/) {});
  EXPECT_TRUE(
      are_close(trained([](const Model& model) { model.set_remat(true); }), expected, 1e-5, 1));
  EXPECT_TRUE(are_close(trained(remat_each_layer), expected, 1e-5, 1));
}

TEST(LayerRemat, LowersThePeakAndExplainSaysByHowMuch) {
  Model model = remat_blocks(2048, 6);
  const double plain = planned_mib(model, 2);
  EXPECT_THAT(model.explain({.batch_size = 2}),
              AllOf(testing::Not(HasSubstr("Remat")), HasSubstr("by the layer that made it"),
                    testing::ContainsRegex("MiB  [a-z_0-9]+/mix5")));
  model.set_remat(true);
  EXPECT_LT(planned_mib(model, 2), 0.6 * plain);
  const std::string report = model.explain({.batch_size = 2});
  const std::string before = "without it the step needs ";
  ASSERT_THAT(report, AllOf(HasSubstr("Remat: it saves"), HasSubstr(before)));
  EXPECT_NEAR(std::stod(report.substr(report.find(before) + before.size())), plain, 0.1 * plain);
  model.set_remat(false);
  remat_each_layer(model);
  EXPECT_LT(planned_mib(model, 2), 0.6 * plain);
}

}  // namespace
}  // namespace lockstep
