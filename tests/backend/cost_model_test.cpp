#include "backend/cpu/cost_model.h"

#include "support/testing.h"

namespace lockstep {
namespace {

TEST(CostModel, CountsRoundsUnevenTasksAndBarriers) {
  using cpu::Loop;
  const double barrier = cpu::barrier_time(4);
  EXPECT_EQ(Loop::of_equal(8, 10).time_on(1), 80);
  EXPECT_EQ(Loop::of_equal(8, 10).time_on(4), 20 + barrier);
  EXPECT_EQ(Loop::of_equal(9, 10).time_on(4), 30 + barrier);
  EXPECT_EQ(Loop::of_equal(9, 10).shared_if(false).time_on(4), 90);
  EXPECT_EQ(Loop::over(5, 4, 10).time_on(4), 20 + barrier);
  // The second taker is done at 2, and steals the first one's next task.
  EXPECT_EQ(cpu::schedule_time(2, std::array{4.0, 5.0, 1.0, 1.0}), 7);
}

/// The plan's work over its longest path, as `explain` gives it.
double explained_parallelism(Model model, int threads, int64_t batch_size) {
  model.compile(
      {.optimizer = Adam(), .loss = "mse", .strategy = Strategy::on("cpu", {.threads = threads})});
  const std::string report = model.explain({.batch_size = batch_size});
  EXPECT_THAT(report, HasSubstr("on paper"));
  const std::string before = "longest path is ";
  return std::stod(report.substr(report.find(before) + before.size()));
}

TEST(CostModel, FindsWorkForManyThreadsInASmallBatch) {
  const Symbol tokens = Input({256, 512});
  const Symbol attended = MultiHeadAttention({.num_heads = 8, .key_dim = 64})({tokens, tokens});
  const Model encoder(tokens,
                      Dense({.units = 1024})(LayerNormalization()(Add()({tokens, attended}))));
  const Model convnet =
      Sequential({Input({112, 112, 64}), Conv2D({.filters = 128, .kernel_size = 3}),
                  BatchNormalization(), ReLU(), Conv2D({.filters = 256, .kernel_size = 1})});
  for (const Model& model : {encoder, convnet}) {
    EXPECT_EQ(explained_parallelism(model, 1, 8), 1);
    for (const int64_t batch_size : {2, 8}) {
      EXPECT_THAT(explained_parallelism(model, 64, batch_size),
                  AllOf(testing::Gt(32), testing::Lt(64)))
          << batch_size;
    }
  }
}

TEST(CostModel, FindsNoneInALongRecurrenceOfOneRow) {
  EXPECT_LT(explained_parallelism(Sequential({Input({2000, 4}), GRU({.units = 64})}), 64, 1), 1.5);
  EXPECT_LT(explained_parallelism(Sequential({Input({2000, 4}), LSTM({.units = 64})}), 64, 1), 2);
}

TEST(CostModel, ExplainListsTheKernelsOfTheCpuAlone) {
  Model model = Sequential({Input({30}), Dense({.units = 20})});
  model.compile({.loss = "mse"});
  EXPECT_THAT(model.explain({.emit = "kernels"}), HasSubstr("matmul (tasks of 32x"));
  model.compile({.loss = "mse", .strategy = Strategy::on("reference")});
  EXPECT_THAT(error_of([&] { model.explain({.emit = "kernels"}); }),
              HasSubstr("only the device cpu"));
}

}  // namespace
}  // namespace lockstep
