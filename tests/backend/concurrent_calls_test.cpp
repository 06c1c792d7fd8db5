#include <future>

#include "support/testing.h"

namespace lockstep {
namespace {

Model seeded_mlp(int seed) {
  Model model =
      Sequential({Input({90}), Dense({.units = 200, .activation = "relu"}), Dense({.units = 3})});
  std::vector<Array> weights = model.get_weights();
  for (int i = 0; i < count_of(weights); ++i)
    weights[i] = random_normal(weights[i].shape(), seed + i);
  model.set_weights(weights);
  model.compile({.optimizer = Adam(), .loss = "mse"});
  return model;
}

// The long call goes on until its feed, which it reads in place, tells it to fail. If it held up
// the predictions, it would reach its last step first.
TEST(ConcurrentCalls, AModelPredictsInTheMiddleOfAnothersCall) {
  const Strategy strategy;
  Model served = seeded_mlp(1);
  const Array x = random_normal({50, 90}, 2);
  const Array expected = served.predict(x);

  const Variable weight(random_normal({256, 256}, 3));
  const Step step = strategy.compile([&](const Batch& batch) {
    check(batch.x[0] < 1, batch.x[0], "told to stop");
    weight.assign(tanh(matmul(weight.read(), weight.read()) + batch.x[0]));
    return Logs{};
  });
  const Array stop = Array::zeros({1});
  const int64_t calls = strategy.statistics().executions;
  std::future<std::string> ending = std::async(std::launch::async, [&] {
    return error_of([&] { step(std::vector(100'000, Element{stop})); });
  });
  while (strategy.statistics().executions == calls) std::this_thread::yield();
  for (int round = 0; round < 50; ++round)
    EXPECT_TRUE(are_identical({served.predict(x)}, {expected}));
  *stop.data<float>() = 1;
  EXPECT_THAT(ending.get(), HasSubstr("told to stop"));
}

TEST(ConcurrentCalls, ModelsTrainSideBySideAsEachDoesAlone) {
  const auto trained = [](Model model) {
    model.fit(random_normal({640, 90}, 1), random_normal({640, 3}, 2),
              {.epochs = 3, .shuffle = false, .verbose = 0});
    return model.get_weights();
  };
  std::vector<std::future<std::vector<Array>>> runs;
  for (const Model& model : {seeded_mlp(0), seeded_mlp(10), seeded_mlp(20)})
    runs.push_back(std::async(std::launch::async, trained, model));
  for (const auto& run : runs) run.wait();
  for (int i = 0; i < count_of(runs); ++i)
    EXPECT_TRUE(are_identical(runs[i].get(), trained(seeded_mlp(10 * i)))) << i;
}

TEST(ConcurrentCalls, StepsThatShareAVariableLoseNoUpdate) {
  constexpr int kSteps = 3000;
  const Strategy strategy;
  const Variable count(Array::zeros({4000}));
  const auto add_one = [&](const Batch& batch) {
    count.assign_add(batch.x[0]);
    return Logs{};
  };
  const std::array steps = {strategy.compile(add_one), strategy.compile(add_one)};
  const std::vector batches(kSteps, Element{Array::full({1}, 1)});
  for (const Step& step : steps) step(batches);
  std::future<Logs> other = std::async(std::launch::async, [&] { return steps[0](batches); });
  steps[1](batches);
  other.get();
  EXPECT_THAT(count.value().to_vector(), testing::Each(4 * kSteps));
}

}  // namespace
}  // namespace lockstep
