#include "support/models.h"
#include "train/batch_search.h"

namespace lockstep {
namespace {

using ::testing::Not;

/// Each layer has 256 MiB of weights, and Adam twice that.
Model wide_stack(int layers, const Strategy& strategy = {}) {
  Sequential model({Input({8192})});
  for (int i = 0; i < layers; ++i)
    model.add(Dense({.units = 8192, .activation = "relu", .use_bias = false}));
  model.compile({.optimizer = "adam", .loss = "mse", .strategy = strategy});
  return model;
}

int64_t largest_batch_in(const std::string& report) {
  const std::string lead = "Largest batch that fits: ";
  return std::stoll(report.substr(report.find(lead) + lead.size()));
}

TEST(ExplainFit, SplitsAChipsMemoryAsTheShardingDoes) {
  Model model = wide_stack(8);
  const auto report = [&](const std::string& shard) {
    return model.explain({.topology = "v5e:2x2", .shard = shard, .estimate = true});
  };
  EXPECT_THAT(report("none"),
              AllOf(HasSubstr("Device: tpu v5e:2x2, 4 replicas"), HasSubstr("2.00 GiB  weights"),
                    HasSubstr("4.00 GiB  optimizer"), HasSubstr("of the 15.75 GiB"),
                    HasSubstr("it fits"), HasSubstr("are an estimate"), HasSubstr("sends 3.00 GiB"),
                    Not(HasSubstr("all-gather"))));
  EXPECT_THAT(report("optimizer"),
              AllOf(HasSubstr("2.00 GiB  weights"), HasSubstr("1.00 GiB  optimizer"),
                    HasSubstr("all-gathers, of 2.00 GiB"), HasSubstr("scatters, of 2.00 GiB")));
  EXPECT_THAT(report("weights"),
              AllOf(HasSubstr("Sharding: weights, as asked"), HasSubstr("512.0 MiB  weights"),
                    HasSubstr("1.00 GiB  optimizer")));
}

TEST(ExplainFit, TakesTheLeastShardingThatFits) {
  for (const auto& [layers, sharding] :
       {std::pair(2, "none"), std::pair(24, "optimizer"), std::pair(70, "weights")}) {
    EXPECT_THAT(wide_stack(layers).explain({.topology = "v5e:4x4", .estimate = true}),
                AllOf(HasSubstr(text("Sharding: {}, chosen", sharding)), HasSubstr("it fits")));
  }
}

TEST(ExplainFit, TheLargestBatchFitsAndALittleMoreDoesNot) {
  Model model = wide_stack(12);
  for (const char* shard : {"auto", "none"}) {
    ExplainOptions options{.topology = "v5e:2x2", .shard = shard, .estimate = true};
    const int64_t largest = largest_batch_in(model.explain(options));
    options.batch_size = largest;
    EXPECT_THAT(model.explain(options), HasSubstr("it fits"));
    options.batch_size = largest + largest / 16;
    EXPECT_THAT(model.explain(options),
                AllOf(HasSubstr("does not fit"), HasSubstr("Take batches of")));
  }
}

TEST(ExplainFit, SaysWhatToChangeIfNoBatchFits) {
  Model model = wide_stack(32, Strategy::on("tpu", {.topology = "v5e:2x2", .shard = "none"}));
  EXPECT_THAT(model.explain(),
              AllOf(HasSubstr("Largest batch that fits: none"), HasSubstr("are an estimate"),
                    HasSubstr("(--shard weights), which frees 18.00 GiB"), HasSubstr("LoRA"),
                    HasSubstr("more memory: v5p")));
  EXPECT_THAT(model.explain({.topology = "v5e:1x1"}), HasSubstr("chips or more"));
}

TEST(ExplainFit, LeavesTheModelAsItWas) {
  const auto train = [](bool explains) {
    Model model = small_model();
    if (explains) model.explain({.topology = "h100:8", .shard = "weights", .estimate = true});
    model.fit(small_batches(8), {.verbose = 0});
    return model.get_weights();
  };
  EXPECT_TRUE(are_identical(train(true), train(false)));
}

TEST(ExplainFit, ALargeWeightIsDrawnLaterToTheSameValues) {
  const Shape shape{2048, 2048};
  const Initializer initializer("glorot_uniform");
  set_random_seed(1);
  const std::vector<Array> expected = {initializer(shape), initializer({2048, 1})};
  set_random_seed(1);
  const Sequential model({Input({2048}), Dense({.units = 2048}), Dense({.units = 1})});
  const std::vector<Array> weights = model.get_weights();
  EXPECT_TRUE(are_identical({weights[0], weights[2]}, expected));
}

TEST(ExplainFit, RefusesWhatItCannotMean) {
  Model model = small_model();
  const auto refusal = [&](const std::string& topology) {
    return error_of([&] { model.explain({.topology = topology}); });
  };
  EXPECT_THAT(refusal("v5e-16"), AllOf(HasSubstr("\"v5e-16\""), HasSubstr("the chips are v2")));
  for (const char* topology : {"v5e:16", "v5e:4x", "v5e:0x4", "v5e:-2x-2", "v5e:4x99999999999"})
    EXPECT_THAT(refusal(topology), HasSubstr("a form like v5e:4x4"));
  EXPECT_THAT(refusal("v5p:9999x9999x9999"), HasSubstr("at most 16384 chips"));
  EXPECT_THAT(error_of([&] { model.explain({.shard = "weights"}); }), HasSubstr("for a topology"));
  EXPECT_THAT(error_of([] { Strategy::on("tpu", {.topology = "h100:8"}); }),
              HasSubstr("needs the device cuda, not tpu"));
  EXPECT_THAT(error_of([] { Strategy::for_topology("h100:8", {.replicas = 2}); }),
              HasSubstr("has 8 replicas"));
}

TEST(BatchSearch, ComesWithinThreePercentInThreeTries) {
  Chooser choose(0);
  for (int round = 0; round < 500; ++round) {
    const int64_t state = choose.between(0, 9'000'000);
    const int64_t gradients = choose.between(0, 3'000'000);
    const int64_t per_row = choose.between(200, 1 << choose.between(8, 22));
    const auto bytes = [&](int64_t rows) { return state + gradients + per_row * rows; };
    BatchSearch search{bytes, 10'000'000, state};
    const int64_t first = 1 << choose.between(0, 8);
    search.measured[first] = bytes(first);
    search.run(3, first);
    const int64_t most = std::max<int64_t>((search.capacity - bytes(0)) / per_row, 0);
    EXPECT_LE(search.fitting(), most);
    EXPECT_GE(search.fitting() + search.fitting() / 32, most);
    EXPECT_LE(search.measured.size(), 4U);
  }
}

TEST(BatchSearch, GoesOnWhenItsLastTryJustMisses) {
  const auto bytes = [](int64_t rows) { return 4'000'000 + 10 * rows + rows * rows / 100; };
  BatchSearch search{bytes, 10'000'000, 2'000'000, {{8, bytes(8)}}};
  search.run(3, 8);
  EXPECT_LE(search.fitting(), 24'000);
  EXPECT_GT(search.fitting(), 19'000);
}

TEST(BatchSearch, StaysBelowRowsThatAreRefused) {
  const auto bytes = [](int64_t rows) {
    require(rows <= 100, "too many");
    return rows;
  };
  BatchSearch search{bytes, 1000, 0, {{4, 4}}};
  search.run(6, 4);
  EXPECT_GT(search.fitting(), 50);
  EXPECT_EQ(search.failing(), search.refused_rows);
  EXPECT_EQ(search.refusal, "too many");
}

TEST(MatmulPrecision, ReachesProductsAndConvolutionsOfFloat32) {
  const auto code = [](const StrategyOptions& options) {
    Sequential model({Input({4, 4, 1}), Conv2D({.filters = 2, .kernel_size = 3}), Flatten(),
                      Dense({.units = 1})});
    model.compile({.loss = "mse", .strategy = Strategy::on("cpu", options)});
    return model.explain({.emit = "stablehlo", .topology = "h100:1"});
  };
  EXPECT_THAT(code({}), AllOf(HasSubstr("[HIGHEST, HIGHEST]"), Not(HasSubstr("DEFAULT"))));
  EXPECT_THAT(
      code({.matmul_precision = "high"}),
      AllOf(HasSubstr("[HIGH, HIGH]"), HasSubstr("<precision HIGH>"), Not(HasSubstr("HIGHEST"))));
  EXPECT_THAT(code({.matmul_precision = "medium"}),
              AllOf(HasSubstr("[DEFAULT, DEFAULT]"), Not(HasSubstr("HIGH"))));
  EXPECT_THAT(error_of([&] { code({.matmul_precision = "tf32"}); }),
              HasSubstr("highest, high or medium, got \"tf32\""));
}

}  // namespace
}  // namespace lockstep
