#include <hwy/targets.h>

#include "backend/cpu/kernels/matmul_config.h"
#include "support/cpu_checks.h"
#include "support/op_cases.h"

namespace lockstep {
namespace {

/// From -`most` to `most`. Their sums are exact in float32, in any order, but not in bfloat16.
Array whole_numbers(const Shape& shape, int most, int seed) {
  std::vector<float> values = random_ids(shape, 2 * most + 1, seed).to_vector();
  for (float& value : values) value -= static_cast<float>(most);
  return floats(values, shape);
}

/// On each instruction set, and on several counts of threads.
void expect_cpu_gives(const std::vector<Array>& expected, const std::string& name,
                      const TracedFunction& function, const std::vector<Array>& arguments,
                      bool on_every_target = true) {
  static const Strategy one = Strategy::on("cpu", {.threads = 1});
  static const Strategy three = Strategy::on("cpu", {.threads = 3});
  static const Strategy many = Strategy::on("cpu", {.threads = 64});
  for (const Strategy& strategy : {one, many})
    EXPECT_TRUE(are_close(run_function(strategy, function, arguments), expected, 0)) << name;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const int64_t lanes = cpu::panel_ops().lanes;
    if (!on_every_target && lanes < 8) continue;
    EXPECT_TRUE(are_close(run_function(three, function, arguments), expected, 0))
        << name << " on " << hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
}

/// The function's outputs and gradients, in `dtype` and on whole numbers, must equal the
/// reference's.
void expect_exact_products(DType dtype, const std::vector<Shape>& shapes,
                           const std::function<Tensor(const TensorList&)>& function) {
  std::vector<Array> arguments;
  for (const Shape& shape : shapes)
    arguments.push_back(whole_numbers(shape, 9, count_of(arguments)));
  const auto step = [&](const TensorList& given) {
    TensorList narrow;
    for (const Tensor& x : given) narrow.push_back(cast(x, dtype));
    const Tensor y = cast(function(narrow), DType::Float32);
    return joined({{y}, gradients(sum(y * constant(whole_numbers(y.shape(), 5, 7))), given)});
  };
  expect_cpu_gives(run_function(Strategy::on("reference"), step, arguments),
                   text("{} {}", dtype, join(shapes)), step, arguments);
}

std::string trace_of(const TracedFunction& function, const std::vector<Array>& arguments) {
  const Strategy strategy = Strategy::on("cpu", {.profile = true});
  run_function(strategy, function, arguments);
  return strategy.profile().trace;
}

TEST(CpuProducts, BFloat16MatMulsRoundAsTheReferenceDoes) {
  for (int seed = 0; seed < 12; ++seed) {
    Chooser choose(seed);
    Shape sizes = {choose.between(1, 30), choose.between(1, 30), choose.between(1, 80)};
    if (seed % 2 == 0) sizes[seed % 3] = choose.between(1100, 2300);
    if (seed % 4 == 1) sizes[seed % 3] = 1;
    expect_exact_products(
        DType::BFloat16,
        {{sizes[0], sizes[1]}, {sizes[1], sizes[2]}, {sizes[2]}, {sizes[0], sizes[2]}},
        [](const TensorList& x) { return relu(matmul(x[0], x[1]) + x[2] + x[3]); });
  }
  expect_exact_products(DType::BFloat16, {{3, 9, 21}, {3, 35, 21}},
                        [](const TensorList& x) { return einsum("bik,bjk->bij", x[0], x[1]); });
}

TEST(CpuProducts, BFloat16ConvolutionsRoundAsTheReferenceDoes) {
  for (int seed = 0; seed < 10; ++seed) {
    Chooser choose(seed);
    const int64_t size = seed % 4 == 0 ? 1 : choose.between(2, 3);
    const int64_t groups = seed == 5 ? 2 : 1;
    const int64_t channels = seed == 1 ? 70 : choose.between(1, 8);
    const int64_t filters = groups * (seed == 2 ? 68 : choose.between(1, 20));
    const WindowOptions window{choose.between(1, 2), choose.flip() ? "same" : "valid"};
    expect_exact_products(
        DType::BFloat16,
        {{choose.between(1, 4), choose.between(3, 9), choose.between(3, 9), groups * channels},
         {size, size, channels, filters},
         {filters}},
        [&](const TensorList& x) { return relu(conv2d(x[0], x[1], window) + x[2]); });
  }
}

TEST(CpuProducts, BFloat16RoundsAsTheReferenceDoesInSlices) {
  expect_exact_products(DType::BFloat16, {{17, 16, 16, 2}, {3, 3, 2, 18}, {18, 6}},
                        [](const TensorList& x) {
                          const Tensor features = conv2d(x[0], x[1], {1, "same"});
                          return matmul(clip(features, -3, 3), x[2]);
                        });
}

TEST(CpuProducts, BFloat16ElementwiseOpsRoundEachResult) {
  const auto function = [](const TensorList& given) -> TensorList {
    const Tensor x = cast(given[0], DType::BFloat16);
    const Tensor y = cast(given[1], DType::BFloat16);
    const Tensor z = (x * y + x) / (abs(y) + 1) - max(x, {1}, true);
    return {z, where(z < y, z * z, -x) * y, cast(z, DType::Float32) * given[0],
            sqrt(abs(z)) + cast(cast(z, DType::Int32), DType::BFloat16)};
  };
  for (const Shape& shape : {Shape{1, 1}, Shape{3, 7}, Shape{41, 112}, Shape{5, 1031}}) {
    const std::vector<Array> arguments = {random_normal(shape, 1), random_normal({shape[1]}, 2)};
    expect_cpu_gives(run_function(Strategy::on("reference"), function, arguments), to_string(shape),
                     function, arguments);
  }
}

// On a processor with AVX512-BF16, the first instruction set uses it and the others emulate it.
TEST(CpuProducts, EmulatedBFloat16HasTheBitsOfTheInstruction) {
  const auto function = [](const TensorList& x) -> TensorList {
    const Tensor a = cast(x[0], DType::BFloat16);
    const Tensor b = cast(x[1], DType::BFloat16);
    return {matmul(a, b), matmul(transpose(a), a)};
  };
  const std::vector<Array> arguments = {random_normal({150, 1201}, 1),
                                        random_normal({1201, 190}, 2)};
  EXPECT_THAT(trace_of(function, arguments), HasSubstr("bfloat16"));
  expect_cpu_gives(run_function({}, function, arguments), "", function, arguments, false);
}

// The reference would take long. Since the sums are exact, c v = a (b v) for a right c.
TEST(CpuProducts, LargeMatMulsAreExactInEveryLayout) {
  const Array a = whole_numbers({131, 1099}, 1, 1);
  const Array b = whole_numbers({1099, 601}, 1, 2);
  const std::vector<Array> given = {a, b, whole_numbers({601}, 3, 3)};
  const auto transposed = [](const TensorList& x) -> TensorList {
    return {transpose(x[0]), transpose(x[1]), matmul(x[0], matmul(x[1], x[2]))};
  };
  const std::vector<Array> made = run_function(Strategy::on("reference"), transposed, given);
  for (const DType dtype : {DType::Float32, DType::BFloat16}) {
    for (const MatMulSpec spec : {MatMulSpec{}, {true, false}, {false, true}}) {
      const auto function = [&](const TensorList& x) -> TensorList {
        const Tensor c = emit(Op::MatMul, {cast(x[0], dtype), cast(x[1], dtype)}, spec);
        return {sum(cast(c, DType::Float32) * x[2], {1})};
      };
      expect_cpu_gives({made[2]}, text("{} {}", dtype, spec.describe()), function,
                       {spec.transpose_a ? made[0] : a, spec.transpose_b ? made[1] : b, given[2]},
                       false);
    }
  }
}

TEST(CpuProducts, KernelGradientsOfManyChannelsAreExact) {
  for (const DType dtype : {DType::Float32, DType::BFloat16}) {
    for (const WindowOptions& window : {WindowOptions{2, "same"}, {1, "valid", 2}}) {
      expect_exact_products(dtype, {{3, 7, 6, 67}, {2, 3, 67, 65}},
                            [&](const TensorList& x) { return conv2d(x[0], x[1], window); });
    }
  }
}

TEST(CpuProducts, ThinProductsAreExactAndReadTheirWeightInPlace) {
  for (const DType dtype : {DType::Float32, DType::BFloat16}) {
    for (const int64_t rows : {1, 7, 8}) {
      const std::vector<Array> arguments = {whole_numbers({rows, 203}, 9, 1),
                                            whole_numbers({203, 651}, 9, 2),
                                            whole_numbers({651}, 9, 3)};
      const auto tied = [&](const TensorList& x) -> TensorList {
        const Tensor weight = cast(x[1], dtype);
        const Tensor hidden = relu(matmul(cast(x[0], dtype), weight) + cast(x[2], dtype));
        return {hidden, matmul(minimum(hidden, 5), transpose(weight)) + cast(x[0], dtype)};
      };
      expect_cpu_gives(run_function(Strategy::on("reference"), tied, arguments),
                       text("{} rows of {}", rows, dtype), tied, arguments);
      EXPECT_THAT(trace_of(tied, arguments),
                  AllOf(HasSubstr("b streamed"), testing::Not(HasSubstr("transpose"))));
    }
  }
}

TEST(CpuProducts, PacksAFrozenWeightAgainWheneverItChanges) {
  for (const int64_t rows : {2, 64}) {
    const Variable kernel(random_normal({3, 3, 4, 16}, 1));
    const Variable weight(random_normal({16 * 16, 70}, 2));
    const Array x = random_normal({rows, 16, 16, 4}, 3);
    const auto predict = [&](const Batch& batch) {
      const Tensor features = max_pool2d(conv2d(batch.x[0], kernel.read(), {1, "same"}), 4, {4});
      return Logs{{"y", matmul(reshape(features, {batch.x[0].dim(0), -1}), weight.read())}};
    };
    const Strategy strategy = Strategy::on("cpu", {.threads = 2});
    const Step step = strategy.compile(predict);
    const Step grow = strategy.compile([&](const Batch& /*batch*/) {
      kernel.assign(kernel.read() + 1);
      return Logs{};
    });
    const auto expect_current = [&](const std::string& after, const Array& input) {
      const Array found = step(Element{input}).array("y");
      const std::vector<Array> now = {input, kernel.value(), weight.value()};
      const auto plain = [](const TensorList& in) -> TensorList {
        const Tensor features = max_pool2d(conv2d(in[0], in[1], {1, "same"}), 4, {4});
        return {matmul(reshape(features, {in[0].dim(0), -1}), in[2])};
      };
      EXPECT_TRUE(are_identical({found}, run_function(Strategy::on("cpu"), plain, now))) << after;
    };
    expect_current("nothing", x);
    expect_current("a call", x);
    grow(Element{x});
    expect_current("another step", x);
    weight.set_value(random_normal({16 * 16, 70}, 4));
    expect_current("set_value", x);
    expect_current("another shape", random_normal({11, 16, 16, 4}, 5));
    expect_current("the first shape", x);
  }
}

TEST(CpuProducts, PacksAFrozenWeightOnceForManyCalls) {
  const Variable weight(random_normal({200, 150}, 1));
  const Strategy strategy = Strategy::on("cpu", {.threads = 1, .profile = true});
  const Step step = strategy.compile([&](const Batch& batch) {
    return Logs{{"y", matmul(batch.x[0], weight.read())}};
  });
  for (int call = 0; call < 3; ++call) step(Element{random_normal({20, 200}, call)});
  const std::string trace = strategy.profile().trace;
  int spans = 0;
  for (size_t at = 0; (at = trace.find("b packed once", at + 1)) != std::string::npos;) ++spans;
  EXPECT_EQ(spans, 1 + 3);
}

TEST(CpuProducts, KeepsAFrozenWeightPackedOnlyForFewRows) {
  const auto packing = [](int64_t rows, bool may_keep) {
    const cpu::MatMulProblem problem{
        .rows = rows, .columns = 512, .depth = 784, .may_keep_b = may_keep};
    return choose_matmul_config(problem, cpu::panel_ops(), {}, 1).b_packing;
  };
  EXPECT_EQ(packing(32, true), cpu::MatMulConfig::Packing::Once);
  EXPECT_EQ(packing(32, false), cpu::MatMulConfig::Packing::PerBlock);
  EXPECT_EQ(packing(4096, true), cpu::MatMulConfig::Packing::PerBlock);
}

}  // namespace
}  // namespace lockstep
