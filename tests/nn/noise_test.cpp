#include <numeric>

#include "support/testing.h"

// Random draws cannot be compared with Keras's, so these check what they must satisfy.
namespace lockstep {
namespace {

using ::testing::AnyOf;
using ::testing::Each;
using ::testing::FloatNear;

/// What a layer makes of x in training. Outside training it must change nothing.
std::vector<float> disturbed(const Layer& layer, const Array& x) {
  const auto both = [&](const TensorList& in) -> TensorList {
    return {layer(in[0], {.training = true}), layer(in[0])};
  };
  const std::vector<Array> outputs = run_function({}, both, {x});
  EXPECT_TRUE(are_identical({outputs[1]}, {x})) << layer.name();
  return outputs[0].to_vector();
}

void expect_moments(const std::vector<float>& values, double mean, double variance) {
  const auto count = static_cast<double>(values.size());
  const double average = std::accumulate(values.begin(), values.end(), 0.0) / count;
  const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
  EXPECT_NEAR(average, mean, 0.03);
  EXPECT_NEAR(squares / count - average * average, variance, 0.05 * variance);
}

TEST(Noise, GaussianLayersHaveTheirMoments) {
  const Array twos = Array::full({200, 200}, 2);
  expect_moments(disturbed(GaussianNoise({.stddev = 0.5, .seed = 1}), twos), 2, 0.25);
  expect_moments(disturbed(GaussianDropout({.rate = 0.2, .seed = 1}), twos), 2, 1);
}

TEST(Noise, AlphaDropoutKeepsAStandardNormalsMoments) {
  const std::vector<float> y =
      disturbed(AlphaDropout({.rate = 0.25, .seed = 1}), random_normal({200, 200}, 2));
  expect_moments(y, 0, 1);
  std::map<float, int> counts;
  int commonest = 0;
  for (const float value : y) commonest = std::max(commonest, ++counts[value]);
  EXPECT_NEAR(commonest, 10000, 400);
}

TEST(Noise, SpatialDropoutDropsWholeChannels) {
  for (const std::vector<float>& y :
       {disturbed(SpatialDropout1D({.rate = 0.5, .seed = 1}), Array::full({400, 6, 50}, 1)),
        disturbed(SpatialDropout2D({.rate = 0.5, .seed = 1}), Array::full({400, 2, 3, 50}, 1)),
        disturbed(SpatialDropout3D({.rate = 0.5, .seed = 1}),
                  Array::full({400, 2, 3, 1, 50}, 1))}) {
    EXPECT_THAT(y, Each(AnyOf(0, 2)));
    expect_moments(y, 1, 1);
    for (size_t i = 0; i < y.size(); ++i) ASSERT_EQ(y[i], y[i / 300 * 300 + i % 50]);
    EXPECT_FALSE(std::equal(y.begin(), y.begin() + 50, y.begin() + 300));
    EXPECT_NEAR(std::count(y.begin(), y.begin() + 50, 0), 25, 15);
  }
}

TEST(Noise, AttentionDropsWeightsButReturnsWholeScores) {
  // Each of the 4 keys has the weight 1/4 and the value 1, so the output is half the number kept.
  const MultiHeadAttention attention(
      {.num_heads = 1, .key_dim = 1, .dropout = 0.5, .kernel_initializer = "ones", .seed = 1});
  const auto attend = [&](const TensorList& x) {
    const Config arguments = Config::object({{"return_attention_scores", true}});
    return joined({attention({x[0], x[0]}, {.training = true, .arguments = arguments}).items(),
                   attention({x[0], x[0]}).items()});
  };
  const std::vector<Array> outputs = run_function({}, attend, {Array::full({5000, 4, 1}, 1)});
  expect_moments(outputs[0].to_vector(), 1, 0.25);
  EXPECT_THAT(outputs[1].to_vector(), Each(FloatNear(0.25, 1e-6)));
  EXPECT_THAT(outputs[2].to_vector(), Each(FloatNear(1, 1e-6)));
}

TEST(Noise, RecurrentDropoutHoldsForAllSteps) {
  // The state doubles its kept value and adds the input: 1, 3, 7 if kept, and 1, 1, 1 if not.
  const SimpleRNN sums({.units = 1,
                        .activation = "linear",
                        .kernel_initializer = "ones",
                        .recurrent_initializer = "ones",
                        .recurrent_dropout = 0.5,
                        .seed = 1});
  const auto last = [&](const TensorList& x) { return sums(x[0], {.training = true}).items(); };
  const std::vector<float> y =
      run_function({}, last, {Array::full({2000, 3, 1}, 1)})[0].to_vector();
  EXPECT_THAT(y, Each(AnyOf(1, 7)));
  EXPECT_NEAR(std::count(y.begin(), y.end(), 7), 1000, 100);
}

}  // namespace
}  // namespace lockstep
