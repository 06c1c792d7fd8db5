#include <hwy/targets.h>

#include "ops/lstm.h"
#include "support/cpu_checks.h"

namespace lockstep {
namespace {

TEST(Cpu, MatchesTheReferenceOnRandomLstms) {
  for (int seed = 0; seed < 16; ++seed) {
    Chooser choose(seed);
    // From the eighth on, few units on a batch that fills the lanes.
    const bool is_narrow = seed >= 8;
    const int64_t batch =
        is_narrow ? choose.among<int>({9, 16, 19, 30, 32}) : choose.between(1, seed == 0 ? 70 : 12);
    const int64_t time = choose.between(1, 5);
    const int64_t features = choose.between(1, 7);
    const int64_t units = seed == 1    ? 70
                          : seed == 2  ? 32
                          : seed >= 14 ? 32 - features
                                       : choose.between(1, is_narrow ? 13 : 35);
    expect_with_gradients(
        seed,
        {{batch, time, features},
         {features, 4 * units},
         {4 * units},
         {units, 4 * units},
         {batch, units},
         {batch, units}},
        [&](const TensorList& x) {
          const Tensor mask =
              seed % 2 == 0 ? constant(random_ids({batch, time}, 3, seed)) > 0 : Tensor();
          const Tensor first_h = seed % 4 == 1 ? x[4] * 0 : x[4];
          return sublist(lstm(x[0], {x[1] / features, x[2], x[3] / units}, first_h, x[5], mask),
                         seed % 3 == 0 ? 1 : 0);
        });
  }
}

/// Of the sequences and the three weights, for a block and a half of rows.
std::vector<Shape> narrow_shapes(int64_t time, int64_t units) {
  return {{24, time, 2}, {2, 4 * units}, {4 * units}, {units, 4 * units}};
}

LstmWeights narrow_weights(const TensorList& x) { return {x[1] / 2, x[2], x[3] / x[3].dim(0)}; }

// A narrow layer leaves out what such states make needless, unless their cotangents are wanted.
TEST(Cpu, MatchesTheReferenceOnLstmsThatStartFromZeros) {
  for (int seed = 0; seed < 12; ++seed) {
    const int64_t time = 1 + seed % 3;
    const int64_t units = 1 + seed;
    expect_with_gradients(seed, narrow_shapes(time, units), [&](const TensorList& x) {
      const Tensor h = zeros({24, units});
      const Tensor c = zeros({24, units});
      const Tensor mask = seed % 2 == 0 ? constant(random_ids({24, time}, 3, seed)) > 0 : Tensor();
      TensorList outputs = lstm(x[0], narrow_weights(x), h, c, mask);
      if (seed % 4 < 2) return outputs;
      // The gradient has none of its own.
      for (const Tensor& cotangent : gradients(outputs[1], {h, c}))
        outputs.push_back(stop_gradient(cotangent));
      return outputs;
    });
  }
}

TEST(Cpu, MatchesTheReferenceOnAnLstmInALoop) {
  expect_with_gradients(0, narrow_shapes(3, 5), [](const TensorList& x) {
    const auto body = [&](const TensorList& states, const TensorList& items) {
      return ScanResult{sublist(lstm(items[0], narrow_weights(x), states[0], states[1], {}), 1)};
    };
    return scan(body, {zeros({24, 5}), zeros({24, 5})}, {stack({x[0], -x[0]})}).carry;
  });
}

// One step from zeros, with every gate's sum at x, gives h = sigmoid(x) tanh(sigmoid(x) tanh(x)).
TEST(Cpu, LstmGatesHoldOverTheirWholeRange) {
  std::vector<float> values = {-1e6, -100, 100, 1e6};
  for (int i = -1500; i <= 1500; ++i) values.push_back(static_cast<float>(i) / 70);
  const std::vector<Array> x = {Array(values).reshape({-1, 1, 1})};
  // A narrow layer, and a wide one.
  for (const int64_t units : {1, 32}) {
    const auto step = [&](const TensorList& in) -> TensorList {
      const Tensor state = constant(Array::zeros({count_of(values), units}));
      const LstmWeights weights{constant(Array::full({1, 4 * units}, 1)),
                                constant(Array::zeros({4 * units})),
                                constant(Array::zeros({units, 4 * units}))};
      return sublist(lstm(in[0], weights, state, state, {}), 1);
    };
    const std::vector<Array> expected = run_function(Strategy::on("reference"), step, x);
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      EXPECT_TRUE(are_close(run_function({}, step, x), expected, 8e-7, 1))
          << units << " on " << hwy::TargetName(target);
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

}  // namespace
}  // namespace lockstep
