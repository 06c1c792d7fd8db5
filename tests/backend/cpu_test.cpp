#include <hwy/targets.h>

#include <algorithm>
#include <cmath>

#include "backend/cpu/kernels/matmul_config.h"
#include "graph/op_rules.h"
#include "support/cpu_checks.h"
#include "support/op_cases.h"

namespace lockstep {
namespace {

TEST(Cpu, SwitchesInstructionSets) {
  std::vector<int64_t> lanes;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    lanes.push_back(cpu::panel_ops().lanes);
  }
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_EQ(lanes.front(), cpu::panel_ops().lanes);
#if defined(__aarch64__)
  // NEON is the only one, and its 32 registers hold tiles of four vectors.
  EXPECT_EQ(cpu::panel_ops().width, 16);
#else
  EXPECT_GT(lanes.front(), lanes.back());

  // For all the tests that go through the instruction sets.
  std::vector<std::string> lacking;
  for (int64_t left = HWY_TARGETS & ~hwy::SupportedTargets(); left != 0; left &= left - 1)
    lacking.emplace_back(hwy::TargetName(left & -left));
  if (!lacking.empty())
    GTEST_SKIP() << "no test runs the kernels for " << join(lacking)
                 << ", which this processor lacks";
#endif
}

TEST(Cpu, MatchesTheReferenceOnEveryOp) {
  for (const OpCase& op : op_cases()) {
    expect_cpu_matches_reference(
        op.name, [&](const TensorList& x) { return op.with_gradients(x); },
        op.arguments(DType::Float32));
  }
}

TEST(Cpu, MatchesTheReferenceOnRandomGraphs) {
  for (int seed = 0; seed < 120; ++seed) {
    const RandomGraph random(seed);
    expect_cpu_matches_reference(text("seed {}", seed), random.function, random.arguments);
  }
}

TEST(Cpu, MatchesTheReferenceOnRandomProducts) {
  for (int seed = 0; seed < 24; ++seed) {
    Chooser choose(seed);
    Shape sizes = {choose.between(1, 30), choose.between(1, 30), choose.between(1, 80)};
    if (seed % 2 == 0) sizes[seed % 3] = choose.between(250, seed % 3 == 1 ? 1100 : 400);
    expect_with_gradients(
        seed, {{sizes[0], sizes[1]}, {sizes[1], sizes[2]}, {sizes[2]}},
        [](const TensorList& x) -> TensorList { return {relu(matmul(x[0], x[1]) + x[2])}; });
  }
}

// Narrow tiles pack the input for such a gradient.
TEST(Cpu, MatchesTheReferenceOnGradientsOfWideWeights) {
  for (const Shape& sizes : {Shape{13, 131, 270}, Shape{5, 301, 128}}) {
    expect_with_gradients(0, {{sizes[0], sizes[1]}, {sizes[1], sizes[2]}},
                          [](const TensorList& x) -> TensorList { return {matmul(x[0], x[1])}; });
  }
}

TEST(Cpu, MatchesTheReferenceOnOuterProducts) {
  for (const int64_t columns : {2, 3, 8, 10, 16, 37}) {
    expect_with_gradients(1, {{19, 1}, {1, columns}},
                          [](const TensorList& x) -> TensorList { return {matmul(x[0], x[1])}; });
  }
}

TEST(Cpu, MatchesTheReferenceOnProductsWithSidesOfOne) {
  for (int ones = 1; ones < 8; ++ones) {
    const Shape sizes = {ones % 2 == 1 ? 1 : 37, ones / 2 % 2 == 1 ? 1 : 300, ones >= 4 ? 1 : 21};
    expect_with_gradients(ones,
                          {{2, sizes[0], sizes[1]}, {2, sizes[1], sizes[2]}, {sizes[1], sizes[2]}},
                          [](const TensorList& x) -> TensorList {
                            return {matmul(x[0], x[1]), matmul(x[0], x[2])};
                          });
  }
}

TEST(Cpu, MatchesTheReferenceOnProductsByAVector) {
  for (const auto& [rows, depth] : {std::pair(3, 5), {16, 16}, {22, 47}, {301, 260}}) {
    expect_with_gradients(rows, {{rows, depth}, {depth, 1}, {1}},
                          [](const TensorList& x) -> TensorList {
                            return {matmul(x[0], x[1]) + x[2], matmul(square(x[0]), x[1])};
                          });
  }
}

TEST(Cpu, MatchesTheReferenceOnRandomConvolutions) {
  for (int seed = 0; seed < 40; ++seed) {
    Chooser choose(seed);
    const int groups = seed % 5 == 0 ? choose.between(2, 3) : 1;
    const Size2 size{choose.between(1, 4), choose.between(1, 4)};
    WindowOptions window{.padding = choose.flip() ? "same" : "valid"};
    (choose.flip() ? window.strides : window.dilation_rate) = {choose.between(1, 3),
                                                               choose.between(1, 3)};
    const auto side = [&](int axis) {
      return (window.padding == "same" ? 0 : (size[axis] - 1) * window.dilation_rate[axis]) +
             choose.between(1, seed % 4 == 1 ? 24 : 7);
    };
    const int64_t channels = seed % 8 == 2 ? 70 : choose.between(1, 6);
    const int64_t filters = groups * (seed % 8 == 3 ? 67 : choose.between(1, 20));
    expect_with_gradients(seed,
                          {{choose.between(1, 9), side(0), side(1), channels * groups},
                           {size[0], size[1], channels, filters},
                           {filters}},
                          [&](const TensorList& x) -> TensorList {
                            return {conv2d(x[0], x[1], window) + x[2],
                                    max_pool2d(x[0], size, {window.strides, "same"})};
                          });
  }
}

// Many channels are packed in several tasks, and many pixels are summed in several chunks.
TEST(Cpu, MatchesTheReferenceOnDeepAndOnLargeImages) {
  for (const auto& [side, channels, filters] : {std::tuple(3, 150, 135), {41, 3, 5}}) {
    expect_with_gradients(side, {{2, side, side, channels}, {2, 2, channels, filters}},
                          [](const TensorList& x) -> TensorList {
                            return {conv2d(x[0], x[1], {.padding = "same"})};
                          });
  }
}

TEST(Cpu, MatchesTheReferenceWithADeepWeightThatALoopPacksOnce) {
  expect_with_gradients(
      0, {{5, 150}, {150, 150}, {3, 5, 150}}, [](const TensorList& x) -> TensorList {
        const auto step = [&](const TensorList& carry, const TensorList& input) -> ScanResult {
          return {{tanh(matmul(carry[0], x[1]) / 16 + input[0])}, {}};
        };
        return scan(step, {x[0]}, {x[2]}).carry;
      });
}

TEST(Cpu, MatchesTheReferenceOnRandomDepthwiseConvolutions) {
  for (int seed = 0; seed < 12; ++seed) {
    Chooser choose(seed);
    const int64_t channels = choose.between(2, seed % 3 == 0 ? 120 : 20);
    WindowOptions window{.padding = choose.flip() ? "same" : "valid"};
    (choose.flip() ? window.strides : window.dilation_rate) = {choose.between(1, 2),
                                                               choose.between(1, 2)};
    expect_with_gradients(
        seed,
        {{choose.between(1, 3), choose.between(5, 9), choose.between(5, 9), channels},
         {choose.between(1, 3), choose.between(1, 3), 1, channels}},
        [&](const TensorList& x) -> TensorList {
          return {conv2d(x[0], x[1], window), max_pool2d(x[0], 2, {2})};
        });
  }
}

/// The names of the kernels that ran.
std::string kernels_of(const TracedFunction& function, const std::vector<Array>& arguments) {
  const Strategy strategy = Strategy::on("cpu", {.profile = true});
  run_function(strategy, function, arguments);
  return strategy.profile().report;
}

TEST(Cpu, MatchesTheReferenceWithWinograd) {
  for (int seed = 0; seed < 4; ++seed) {
    Chooser choose(seed);
    const int64_t channels = choose.between(33, 37);
    const int64_t filters = seed == 0 ? 66 : choose.between(20, 33);
    const int64_t border = seed % 2 == 0 ? 0 : 2;
    const OpCase op{text("seed {}", seed),
                    {{4, choose.between(7, 8) + border, choose.between(11, 12) + border, channels},
                     {3, 3, channels, filters},
                     {filters}},
                    [&](const TensorList& x) -> TensorList {
                      const Tensor y =
                          conv2d(x[0], x[1] / 16, {.padding = border == 0 ? "same" : "valid"});
                      return {seed < 2 ? y + x[2] : y - mean(y, {0, 1, 2})};
                    }};
    const auto function = [&](const TensorList& x) { return op.with_gradients(x); };
    expect_cpu_matches_reference(op.name, function, op.arguments(DType::Float32));
    EXPECT_THAT(kernels_of(function, op.arguments(DType::Float32)),
                HasSubstr("kernel_grad (winograd)"))
        << seed;
  }
}

// Gradients from one source put all the updates into one chain.
TEST(Cpu, WeightsWhoseUpdatesFuseMoveAsEachWouldAlone) {
  for (const int64_t size : {1, 5, 16, 30, 200}) {
    const auto moved = [&](int count) {
      std::vector<Variable> weights;
      while (count_of(weights) < count) weights.emplace_back(random_normal({size}, 1));
      const Adam optimizer;
      const auto step = [&](const TensorList& x) {
        std::vector<Gradient> gradients;
        for (int i = 0; i < count; ++i) gradients.push_back({weights[i], x[0] + (count - i)});
        optimizer.apply(gradients);
        return x;
      };
      kernels_of(step, {random_normal({size}, 2)});
      return weights.back().value().to_vector();
    };
    EXPECT_THAT(moved(3), testing::Pointwise(testing::FloatEq(), moved(1))) << size;
    EXPECT_NE(moved(3), random_normal({size}, 1).to_vector()) << size;
  }
}

TEST(Cpu, WeightsWithOneGradientMoveAlike) {
  const Variable first(random_normal({30}, 1));
  const Variable second(random_normal({30}, 1));
  const RMSprop optimizer;
  const auto step = [&](const TensorList& x) {
    optimizer.apply({{first, x[0]}, {second, x[0]}});
    return x;
  };
  kernels_of(step, {random_normal({30}, 2)});
  EXPECT_TRUE(are_close({first.value()}, {second.value()}, 1e-6, 1));
  EXPECT_NE(first.value().to_vector(), random_normal({30}, 1).to_vector());
}

// A correctly rounded root of a rounded square is the number itself.
TEST(Cpu, OptimizersTakeCorrectlyRoundedRoots) {
  constexpr int64_t kCount = 20'000;
  const Array gradient = random_normal({kCount}, 1);
  std::vector<float> expected;
  for (int i = 0; float& value : std::span(gradient.data<float>(), kCount)) {
    value = i == 0 ? 0 : i == 1 ? 1e30F : std::ldexp(value, i % 80 - 15);
    expected.push_back(value == 0 || std::isinf(value * value) ? 0 : std::copysign(1.0F, -value));
    ++i;
  }
  const Variable weight(Array::full({kCount}, 0));
  const RMSprop optimizer({.learning_rate = 0.5, .rho = 0.75, .epsilon = 1e-36});
  const auto step = [&](const TensorList& x) {
    optimizer.apply({{weight, x[0]}});
    return x;
  };
  run_function({}, step, {gradient});
  EXPECT_EQ(weight.value().to_vector(), expected);
}

TEST(Cpu, MatchesTheReferenceOnLongRowsWithTheirOwnStatistics) {
  for (const int64_t columns : {96, 100, 112, 400}) {
    expect_with_gradients(0, {{23, columns}, {columns}}, [](const TensorList& x) -> TensorList {
      const Tensor centred = x[0] - mean(x[0], {1}, true);
      const Tensor spread = mean(square(centred), {1}, true);
      return {softmax(centred * rsqrt(spread + 1) * x[1]), where(centred < spread, spread, x[0])};
    });
  }
}

TEST(Cpu, MatchesTheReferenceOnLongSoftmaxes) {
  for (const Shape& shape : {Shape{48}, Shape{37, 53}, Shape{3, 7, 128}, Shape{2, 1500}}) {
    expect_with_gradients(0, {shape}, [](const TensorList& x) -> TensorList {
      return {softmax(x[0] * 3) * x[0].dim(-1), softmax(x[0] * 200 - 1e3)};
    });
  }
}

TEST(Cpu, ALongSoftmaxKeepsANaNToItsRow) {
  const Array x = random_normal({4, 51}, 1);
  x.data<float>()[50] = NAN;
  x.data<float>()[51] = -INFINITY;
  x.data<float>()[2 * 51] = NAN;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const std::vector<float> y =
        run_function({}, [](const TensorList& in) -> TensorList { return {softmax(in[0])}; },
                     {x})[0]
            .to_vector();
    for (int i = 0; i < count_of(y); ++i) EXPECT_EQ(std::isnan(y[i]), i / 51 % 2 == 0) << i;
    EXPECT_EQ(y[51], 0);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Cpu, MatchesTheReferenceOnSumsOfProducts) {
  for (const int64_t columns : {1, 19, 64, 150, 1100}) {
    expect_with_gradients(0, {{21, columns}, {21, columns}}, [](const TensorList& x) -> TensorList {
      const Tensor twice_summed = x[0] * x[1];
      const Tensor also_kept = x[0] * (x[1] + 1);
      return {mean(twice_summed, {0}), mean(twice_summed, {1}), mean(square(x[0]) * x[1]),
              also_kept - mean(also_kept, {1}, true), max(x[1] * (x[0] - 1), {0})};
    });
  }
}

TEST(Cpu, ZeroTimesNaNIsNaNHoweverManyZerosThereAre) {
  const auto products = [](const TensorList& x) -> TensorList {
    return {matmul(relu(x[0]), x[1]), einsum("bo,bi->oi", x[2], relu(x[0]))};
  };
  const Array weights = random_normal({150, 140}, 2);
  const Array inputs = random_normal({70, 260}, 3);
  weights.data<float>()[3] = NAN;
  inputs.data<float>()[5] = INFINITY;
  const std::vector<Array> found =
      run_function({}, products, {Array::full({70, 150}, -1), weights, inputs});
  const auto count_nans = [](const Array& array) {
    return std::ranges::count_if(array.to_vector(), [](float value) { return std::isnan(value); });
  };
  EXPECT_EQ(count_nans(found[0]), 70);
  EXPECT_EQ(count_nans(found[1]), 150);
}

TEST(Cpu, MatchesTheReferenceOnGradientsOverManyRows) {
  for (const int64_t columns : {1, 21}) {
    expect_with_gradients(0, {{1601, 7}, {7, columns}}, [](const TensorList& x) -> TensorList {
      return {matmul(x[0], x[1]) / 8, matmul(square(x[0]), x[1]) / 8};
    });
  }
}

TEST(Cpu, BlocksAMatMulForTheCachesAndTheThreads) {
  const cpu::PanelOps wide{16, 64, 1, nullptr, nullptr, nullptr};
  const cpu::MatMulProblem layer{.rows = 128, .columns = 512, .depth = 784};
  EXPECT_EQ(to_string(choose_matmul_config(layer, wide, {48 << 10, 2 << 20}, 1)),
            "tasks of 128x512, blocks of 784x64, b packed per block");
  EXPECT_EQ(choose_matmul_config(layer, wide, {32 << 10, 512 << 10}, 1).block_depth, 392);
  EXPECT_GE(loop_of(layer, choose_matmul_config(layer, wide, {}, 64), wide).tasks, 48);

  const cpu::MatMulProblem gradient{
      .rows = 32, .columns = 3, .depth = 8192, .transpose_a = true, .may_split_depth = true};
  for (const int threads : {1, 3, 64})
    EXPECT_EQ(choose_matmul_config(gradient, wide, {}, threads).depth_parts, 16);
}

TEST(Cpu, SaysWhatNeededTheMemoryThatRanOut) {
  const auto outer_product = [](const TensorList& x) -> TensorList {
    const Tensor column = broadcast_to(x[0], {1 << 24, 1});
    return {max(matmul(column, transpose(column)))};
  };
  EXPECT_THAT(error_of([&] {
                run_function({}, outer_product, {Array::full({1, 1}, 2)});
              }),
              testing::AllOf(HasSubstr("MiB of working memory"),
                             HasSubstr("float32 (16777216, 16777216) from matmul")));
}

// A relu would pass a gradient wherever rounding left a trace.
TEST(Cpu, WinogradKeepsABlackBackgroundExactlyZero) {
  const Array images = Array::zeros({4, 16, 16, 32});
  std::fill_n(images.data<float>() + (5 * 16 + 5) * 32, 32, 1.7F);
  const std::vector<Array> arguments = {images, random_normal({3, 3, 32, 32}, 1)};
  const auto function = [](const TensorList& x) -> TensorList {
    return {conv2d(x[0], x[1], {.padding = "same"})};
  };
  EXPECT_THAT(kernels_of(function, arguments), HasSubstr("conv (winograd)"));
  EXPECT_EQ(std::ranges::count(run_function({}, function, arguments)[0].to_vector(), 0),
            images.size() - 9 * 32);
}

TEST(Cpu, FunctionsKeepTheirDigitsAndTheirLimits) {
  const Array x = floats({0, 1e-20, -1e-6, 1e-3, 0.49, 0.51, -1, 2.5, 9, -30, 86, -86, 88.5, 100,
                          -200, 1e30, INFINITY, -INFINITY, NAN});
  const auto functions = [](const TensorList& in) -> TensorList {
    const Tensor& v = in[0];
    return {exp(v),  expm1(v), log(v),        log1p(v),      tanh(v), sigmoid(v), erf(v),
            relu(v), sign(v),  maximum(v, 1), minimum(1, v), max(v),  rsqrt(v),   sqrt(v)};
  };
  const std::vector<Array> expected = run_function(Strategy::on("reference"), functions, {x});
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const std::vector<Array> actual = run_function({}, functions, {x});
    for (size_t f = 0; f < actual.size(); ++f) {
      for (int64_t i = 0; i < actual[f].size(); ++i) {
        EXPECT_TRUE(are_close(actual[f].reshape({-1}).row(i), expected[f].reshape({-1}).row(i),
                              2e-6, 1e-30))
            << text("function {} of {} on {}", f, x.row(i).item(), hwy::TargetName(target));
      }
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Cpu, FittedFunctionsHoldOverTheirWholeRange) {
  std::vector<float> values = {-1e6, 1e6};
  for (int i = -1500; i <= 1500; ++i) values.push_back(static_cast<float>(i) / 150);
  const Array x = Array::zeros({count_of(values)});
  std::ranges::copy(values, x.data<float>());
  const auto functions = [](const TensorList& in) -> TensorList {
    return {emit(Op::Gelu, in) / maximum(abs(in[0]), 1), emit(Op::GeluSlope, in), erf(in[0])};
  };
  const std::vector<Array> expected = run_function(Strategy::on("reference"), functions, {x});
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_TRUE(are_close(run_function({}, functions, {x}), expected, 6e-7, 1))
        << hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace
}  // namespace lockstep
