#include <cmath>

#include "support/cpu_checks.h"

namespace lockstep {
namespace {

/// Sizes on both sides of a tile, of a vector, and of the kernel for few queries.
TEST(CpuAttention, MatchesTheReference) {
  for (int seed = 0; seed < 24; ++seed) {
    Chooser choose(seed);
    const int batch = choose.between(1, 2);
    const int groups = choose.between(1, 2);
    const int heads = groups * choose.among<int>({1, 1, 3});
    const int queries = choose.among<int>({1, 2, 9, 33, 70});
    const int keys = choose.among<int>({32, 45, 64, 131});
    const int width = choose.among<int>({1, 5, 16, 35});
    const int kind = seed % 4;
    const bool has_bias = choose.flip();
    const AttentionOptions plain{.causal = choose.flip(),
                                 .dropout = choose.flip() ? 0.2 : 0,
                                 .average_if_blind = choose.flip()};
    const auto function = [&](const TensorList& x) -> TensorList {
      AttentionOptions options = plain;
      options.seed = constant(random_ids({3}, 1000, seed));
      if (has_bias) options.bias = x[3];
      const Tensor padding = arange(keys) >= constant(random_ids({batch, 1, 1, 1}, keys + 1, seed));
      if (kind == 1) options.mask = padding;
      if (kind == 2) options.mask = abs(expand_dims(arange(queries), 1) - arange(keys)) < 5;
      if (kind == 3)
        options.mask =
            constant((padding * constant(random_ids({heads, queries, keys}, 9, 1))).value());
      return {attention(x[0], x[1], x[2], options)};
    };
    expect_with_gradients(seed,
                          {{batch, queries, heads, width},
                           {batch, keys, groups, width},
                           {batch, keys, groups, choose.among<int>({3, 16, 70})},
                           {choose.flip() ? heads : 1, choose.flip() ? queries : 1, keys}},
                          function);
  }
}

TEST(CpuAttention, SumsTheGradientOfOneLongGroupInParts) {
  expect_with_gradients(0, {{1, 260, 4, 2}, {1, 70, 1, 2}, {1, 70, 1, 2}},
                        [](const TensorList& x) -> TensorList {
                          return {attention(x[0], x[1], x[2], {.causal = true})};
                        });
}

TEST(CpuAttention, PassesOnANaNThatAQuerySees) {
  const auto function = [](const TensorList& x) -> TensorList {
    const Tensor key = where(reshape(equal(arange(80), 70), {1, -1, 1, 1}), NAN, x[0]);
    return {attention(x[0], key, x[0], {.causal = true})};
  };
  expect_cpu_matches_reference("NaN", function, {random_normal({1, 80, 1, 4}, 1)});
}

Model causal_model(int64_t length, const Strategy& strategy) {
  set_random_seed(1);
  const Symbol tokens = Input({length}, {.dtype = DType::Int32});
  const Symbol x = Embedding({.input_dim = 9, .output_dim = 64, .mask_zero = true})(tokens);
  const Symbol attended = MultiHeadAttention({.num_heads = 4, .key_dim = 16, .dropout = 0.1})(
      {x, x}, {.arguments = Config::object({{"use_causal_mask", true}})});
  Model model(tokens, Dense({.units = 1})(attended));
  model.compile({.optimizer = SGD(), .loss = "mse", .strategy = strategy});
  return model;
}

TEST(CpuAttention, PlansMemoryThatIsLinearInTheLength) {
  const auto planned = [](int64_t length) {
    return planned_mib(causal_model(length, Strategy::on("cpu", {.threads = 1})), 1);
  };
  constexpr double kMibOfAByteForEachPair = 8192 * 8192 >> 20;
  EXPECT_LT(planned(8192), kMibOfAByteForEachPair);
  EXPECT_LT(planned(16384), 2.1 * planned(8192));
}

TEST(CpuAttention, DropsTheSameWeightsOnAnyDeviceAndReplicas) {
  const auto trained = [](const Strategy& strategy) {
    Model model = causal_model(33, strategy);
    model.fit(random_ids({9, 33}, 9, 1), random_normal({9, 33, 1}, 2),
              {.batch_size = 9, .verbose = 0});
    return model.get_weights();
  };
  const std::vector<Array> expected = trained(Strategy::on("reference"));
  for (const char* device : {"cpu", kXlaDevice})
    EXPECT_TRUE(are_close(trained(Strategy::on(device, {.replicas = 2})), expected, 1e-5, 1))
        << device;
}

TEST(CpuWaves, AreRightNearAndFar) {
  const Array angles = floats({0, 1e-20F, -0.5F, 3.14159274F, 100, -8191.5F, 38999, 39001, -1e9F,
                               3e38F, INFINITY, NAN, 1.57079637F, 2, 3, 4, 5, 6, 7});
  expect_cpu_matches_reference("waves",
                               [](const TensorList& x) -> TensorList {
                                 return {sin(x[0]), cos(x[0])};
                               },
                               {angles});
}

}  // namespace
}  // namespace lockstep
