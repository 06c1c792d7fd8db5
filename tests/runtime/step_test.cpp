#include "support/testing.h"

namespace lockstep {
namespace {

class StepTest : public ::testing::TestWithParam<const char*> {
 protected:
  Strategy strategy_ = Strategy::on(GetParam());
};

TEST_P(StepTest, VariablesMayTradeValues) {
  const Variable a(floats({1, 2}));
  const Variable b(floats({3, 4}));
  const Variable c(floats({0, 0}));
  const Step step = strategy_.compile([&](const Batch& /*batch*/) {
    const Tensor old_a = a;
    a.assign(b + 10);
    c.assign(a);
    b.assign(old_a);
    return Logs{{"old", old_a}, {"new", a.read()}};
  });
  const Logs logs = step(std::vector<Element>(2));
  EXPECT_TRUE(are_identical(
      {a.value(), b.value(), c.value(), logs.array("old"), logs.array("new")},
      {floats({11, 12}), floats({13, 14}), floats({11, 12}), floats({13, 14}), floats({11, 12})}));
}

TEST_P(StepTest, AFailedCheckKeepsTheStepsBeforeItAndNothingOfItsOwn) {
  const Variable total(Array::zeros({}));
  const Step step = strategy_.compile([&](const Batch& batch) {
    total.assign_add(sum(batch.x));
    check(batch.x < 5, batch.x, "{} is too much");
    return Logs();
  });
  EXPECT_EQ(error_of([&] {
              step({Element{floats({1, 2})}, Element{floats({7, 1})}, Element{floats({1, 1})}});
            }),
            "7 is too much");
  EXPECT_EQ(total.value().item(), 3);
}

TEST_P(StepTest, CompilesOnceForEachShape) {
  const Variable scale(Array::full({}, 1));
  const Step step = strategy_.compile([&](const Batch& batch) {
    return Logs{{"sum", sum(batch.x) * scale}};
  });
  step(Element{floats({1, 2})});
  step(Element{floats({1, 2, 3})});
  scale.set_value(Array::full({}, 10));
  EXPECT_EQ(step(Element{Array(std::vector<double>{3, 4})})["sum"], 70);
  EXPECT_EQ(strategy_.statistics().compilations, 2);
}

TEST_P(StepTest, RandomDrawsAreThoseOfEveryDevice) {
  const auto draws = [](const Strategy& strategy) {
    const RandomStream random(7);
    const Step step = strategy.compile([&](const Batch& /*batch*/) {
      return Logs{{"u", random.uniform({2000})}};
    });
    return std::vector{step(Element{}).array("u"), step(Element{}).array("u")};
  };
  const std::vector<Array> own = draws(strategy_);
  EXPECT_TRUE(are_identical(own, draws(Strategy::on("reference"))));
  EXPECT_FALSE(are_identical({own[0]}, {own[1]}));
  const std::vector<float> values = own[0].to_vector();
  EXPECT_NEAR(
      std::count_if(values.begin(), values.end(), [](float u) { return u >= 0 && u < 0.25F; }), 500,
      60);
}

TEST_P(StepTest, AVariableFollowsItsUserFromDeviceToDevice) {
  const Variable count(Array::zeros({}, DType::Int32));
  const auto add_one = [&](const Batch& /*batch*/) {
    count.assign(count + 1);
    return Logs();
  };
  for (const Strategy& strategy : {strategy_, Strategy(), strategy_})
    strategy.compile(add_one)(Element{});
  EXPECT_EQ(count.value().item(), 3);
}

TEST_P(StepTest, ATensorCannotOutliveItsStep) {
  Tensor kept;
  strategy_.compile([&](const Batch& batch) {
    return Logs{{"x", kept = batch.x}};
  })(Element{floats({1})});
  EXPECT_THAT(error_of([&] {
                strategy_.compile([&](const Batch&) { return Logs{{"x", kept + 1}}; })(Element{});
              }),
              HasSubstr("another traced step"));
}

INSTANTIATE_TEST_SUITE_P(Devices, StepTest, ::testing::Values("cpu", "reference", kXlaDevice));

}  // namespace
}  // namespace lockstep
