#include "support/testing.h"

namespace lockstep {
namespace {

constexpr int64_t kPickedBatch = 23;
constexpr int64_t kPickedRows = 9 * kPickedBatch + 5;

Model two_wide_inputs(int threads, int steps_per_execution) {
  const Symbol first = Input({1501});
  const Symbol second = Input({803});
  Model model(
      {first, second},
      Dense({.units = 3})(Add()({Dense({.units = 40})(first), Dense({.units = 40})(second)})));
  std::vector<Array> weights = model.get_weights();
  for (int i = 0; i < count_of(weights); ++i) weights[i] = random_normal(weights[i].shape(), i);
  model.set_weights(weights);
  model.compile({.optimizer = Adam(),
                 .loss = "mse",
                 .steps_per_execution = steps_per_execution,
                 .strategy = Strategy::on("cpu", {.threads = threads})});
  return model;
}

// With one step in a call, each batch is gathered whole before it.
TEST(PickedBatches, TrainAsBatchesThatWereGatheredWhole) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const Dataset batches = Dataset::from_arrays({random_normal({kPickedRows, 1501}, 1),
                                                  random_normal({kPickedRows, 803}, 2, dtype)},
                                                 random_normal({kPickedRows, 3}, 3))
                                .shuffle(kPickedRows, {.seed = 4})
                                .batch(kPickedBatch);
    const auto weights_with = [&](int threads, int steps_per_execution) {
      Model model = two_wide_inputs(threads, steps_per_execution);
      model.fit(batches, {.epochs = 2, .verbose = 0});
      return model.get_weights();
    };
    const std::vector<Array> expected = weights_with(1, 1);
    for (const auto& [threads, steps] : {std::pair(1, 4), {2, 2}, {2, 9}, {3, 4}})
      EXPECT_TRUE(are_identical(weights_with(threads, steps), expected))
          << threads << ", " << steps;
  }
}

TEST(PickedBatches, SmallBatchesTrainAlikeInLongCalls) {
  constexpr int64_t kRows = 150 * kPickedBatch + 5;
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const Data data(random_normal({kRows, 41}, 1), random_normal({kRows, 1}, 2, dtype));
    const auto weights_with = [&](int threads, int steps_per_execution) {
      Model model = Sequential({Input({41}), Dense({.units = 1})});
      model.set_weights({random_normal({41, 1}, 3), random_normal({1}, 4)});
      model.compile({.optimizer = Adam(),
                     .loss = "mse",
                     .steps_per_execution = steps_per_execution,
                     .strategy = Strategy::on("cpu", {.threads = threads})});
      set_random_seed(5);
      model.fit(data, {.batch_size = kPickedBatch, .epochs = 2, .verbose = 0});
      return model.get_weights();
    };
    const std::vector<Array> expected = weights_with(1, 1);
    for (const auto& [threads, steps] : {std::pair(1, 55), {2, 55}, {3, 150}})
      EXPECT_TRUE(are_identical(weights_with(threads, steps), expected))
          << threads << ", " << steps;
  }
}

TEST(PickedBatches, AFaultEndsTheCallAndNamesItsOwnBatch) {
  const Array wide = random_normal({kPickedRows, 803}, 2);
  wide.data<float>()[(3 * kPickedBatch + 7) * 803] = NAN;
  const Data data({random_normal({kPickedRows, 1501}, 1), wide},
                  random_normal({kPickedRows, 3}, 3));
  Model model = two_wide_inputs(3, 8);
  EXPECT_THAT(error_of([&] {
                model.fit(data, {.batch_size = kPickedBatch, .shuffle = false, .verbose = 0});
              }),
              ::testing::AllOf(HasSubstr("loss is NaN at step 4"), HasSubstr("held NaN in x")));
}

}  // namespace
}  // namespace lockstep
