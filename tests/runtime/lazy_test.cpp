#include <sstream>

#include "runtime/lazy_values.h"
#include "support/op_cases.h"
#include "support/random_program.h"

namespace lockstep {
namespace {

using Lazies = const TensorList&;

std::vector<Array> values_of(const TensorList& tensors) {
  std::vector<Array> values;
  for (const Tensor& tensor : tensors) values.push_back(tensor.value());
  return values;
}

TEST(LazyTensors, ShowTheirValues) {
  const Tensor a = constant(floats({1, 2, 3, 4.5}, {2, 2}));
  std::ostringstream out;
  out << matmul(a, a) << "\n"
      << (a > 2) << "\n"
      << arange(2000) << " " << sum(a) << " " << zeros({0});
  EXPECT_EQ(out.str(),
            "[[7, 11],\n [16.5, 26.25]]\n[[false, false],\n [true, true]]\n"
            "[0, 1, 2, ..., 1997, 1998, 1999] 10.5 []");
}

TEST(LazyTensors, GiveWhatAStepGivesWithTheirGradients) {
  for (const OpCase& op : op_cases()) {
    const std::vector<Array> arguments = op.arguments(DType::Float32);
    const auto function = [&](Lazies x) { return op.with_gradients(x); };
    TensorList leaves;
    for (const Array& argument : arguments) leaves.push_back(constant(argument));
    const std::vector<Array> expected =
        run_function(Strategy::on("reference"), function, arguments);
    EXPECT_TRUE(are_close(values_of(function(leaves)), expected, 2e-5, 1)) << op.name;
  }
}

TEST(LazyTensors, DrawAndAssignAsAStepDoes) {
  for (int seed = 0; seed < RandomProgram::seeds_for_all_steps(); ++seed) {
    const RandomProgram program(RandomProgram::Kind::Exact, seed);
    std::vector<Array> expected = RandomProgram(RandomProgram::Kind::Exact, seed).run({});
    expected.pop_back();
    EXPECT_TRUE(
        are_identical(values_of(program.outputs(program.inputs.map(constant)).items()), expected))
        << program.describe();
  }
}

TEST(LazyTensors, TrainAModelAsAStepDoesAndCompileOnlyInTheFirstRounds) {
  const Element batch{random_normal({6, 3}, 1), random_normal({6, 1}, 2)};
  int64_t late_compilations = 0;
  const auto trained = [&](bool is_lazy) {
    set_random_seed(3);
    const Sequential model({Input({3}), Dense({.units = 4}), BatchNormalization(),
                            Dropout({.rate = 0.2}), Dense({.units = 1})});
    const SGD optimizer({.momentum = 0.5});
    const auto train = [&](const Batch& b) {
      const Tensor loss = mean(square(model(b.x, {.training = true}) - b.y));
      if (is_lazy) loss.value();
      optimizer.apply(gradients(loss, model.trainable_variables()));
      return Logs();
    };
    const Step step = Strategy().compile(train);
    for (int round = 0; round < 4; ++round) {
      const int64_t before = lazy_statistics().compilations;
      is_lazy ? train(batch.map(constant)) : step(batch);
      if (round > 1) late_compilations += lazy_statistics().compilations - before;
    }
    return model.get_weights();
  };
  EXPECT_TRUE(are_close(trained(true), trained(false), 1e-5, 1));
  EXPECT_EQ(late_compilations, 0);
}

TEST(LazyTensors, KeepTheValueThatAVariableHadWhenItWasRead) {
  const Variable count(Array::full({}, 1));
  const Tensor before = count * 10;
  const Tensor table = cumsum(arange(3, DType::Float32));
  Strategy().compile([&](const Batch& /*batch*/) {
    count.assign(count + sum(table));
    return Logs();
  })(Element{});
  EXPECT_EQ(before.value().item(), 10);
  EXPECT_EQ(count.read().value().item(), 5);
}

TEST(LazyTensors, CheckAndPrintAtOnce) {
  const Tensor x = constant(floats({5, 6}));
  EXPECT_THAT(error_of([&] { take(x, full({}, 2, DType::Int32)); }),
              HasSubstr("index 2 is outside"));
  ::testing::internal::CaptureStdout();
  const auto body = [&](Lazies carry, Lazies items) {
    print("item", items[0]);
    check(items[0] < 6, items[0], "{} is too much");
    return ScanResult{carry};
  };
  EXPECT_EQ(error_of([&] { scan(body, {}, {x}); }), "6 is too much");
  print("next", x);
  EXPECT_EQ(::testing::internal::GetCapturedStdout(), "item: 5\nitem: 6\nnext: [5, 6]\n");
}

TEST(LazyTensors, ALongChainRunsAndALongPastIsForgottenOpenly) {
  Tensor count = zeros({});
  const Tensor one = ones({});
  for (int i = 0; i < 5000; ++i) count = count + one;
  EXPECT_EQ(count.value().item(), 5000);
  Tensor unread = one;
  for (int i = 0; i < 100000; ++i) unread = stop_gradient(unread);

  const Tensor first = constant(Array::zeros({1 << 20}));
  Tensor x = first;
  for (int i = 0; i < 20; ++i) (x = x + 1).value();
  EXPECT_THAT(error_of([&] { gradients(x, {first}); }), HasSubstr("older ones are forgotten"));
  EXPECT_EQ(max(gradients(square(x), {x})[0]).value().item(), 40);
}

TEST(LazyTensors, KeepABoundedNumberOfPrograms) {
  for (int size = 1; size <= kMostLazyPrograms + 3; ++size) arange(size).value();
  EXPECT_EQ(lazy_statistics().programs, kMostLazyPrograms);
}

TEST(GradientCheck, PassesLayersAndNamesAWrongGradient) {
  const Sequential model({Input({4, 3}), GRU({.units = 2, .dropout = 0.3}), BatchNormalization()});
  const Array x = random_normal({5, 4, 3}, 1);
  check_gradients([&](const Tensors& in) { return model(in, {.training = true}); }, x);
  check_gradients(Dense({.units = 2, .activation = "relu"}), x);

  const Variable scale(floats({1, 2, 3}), {.name = "scale"});
  const auto almost_square = [](Lazies in) {
    return WithGradient{{square(in[0])},
                        [in](Lazies dy) { return TensorList{2.001 * in[0] * dy[0]}; }};
  };
  const auto layer = [&](const Tensors& in) {
    return in[0] * custom_gradient(almost_square, {scale})[0];
  };
  EXPECT_THAT(error_of([&] { check_gradients(layer, x); }),
              AllOf(HasSubstr("the variable \"scale\" gives a slope of"),
                    ::testing::Not(HasSubstr("input 0"))));
}

}  // namespace
}  // namespace lockstep
