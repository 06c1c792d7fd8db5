#include "runtime/compiled_step.h"
#include "support/testing.h"

namespace lockstep {
namespace {

using Carried = const TensorList&;

std::string printed_by(const std::function<void()>& action) {
  ::testing::internal::CaptureStdout();
  const std::string error = error_of(action);
  return ::testing::internal::GetCapturedStdout() + error;
}

TensorList three_times(const std::function<void(const Tensor&)>& action) {
  const auto body = [&](Carried now) {
    action(now[0]);
    return TensorList{now[0] + 1};
  };
  return while_loop([](Carried now) { return now[0] < 3; }, body, {zeros({}, DType::Int32)});
}

class Effects : public ::testing::TestWithParam<std::pair<const char*, int>> {
 protected:
  static Strategy on(bool debug_nans = false) {
    return Strategy::on(GetParam().first,
                        {.replicas = GetParam().second, .debug_nans = debug_nans});
  }
  const Element batch_{floats({1, 2, 3, 4})};
};

TEST_P(Effects, BodiesAssignAndDrawAsUnrolledCodeDoes) {
  const auto results = [&](bool is_rolled) {
    const Variable total(floats({0, 0, 0, 0}));
    const Variable odd_turns(Array::zeros({}, DType::Int32));
    const RandomStream random(5);
    const Step step = on().compile([&](const Batch& batch) {
      const auto add_noise = [&] { total.assign(total * 2 + batch.x * random.uniform({4})); };
      const auto count = [&] {
        odd_turns.assign(odd_turns + random.integers({}, 1, 100));
        return TensorList{};
      };
      if (is_rolled) {
        three_times([&](const Tensor& turn) {
          add_noise();
          cond(mod(turn, 2), count, [] { return TensorList{}; });
        });
      }
      for (int turn = 0; turn < 3 && !is_rolled; ++turn) {
        add_noise();
        if (turn % 2 == 1) count();
      }
      return Logs{{"after", total.read()}};
    });
    const Logs logs = step(std::vector(2, batch_));
    return std::vector{logs.array("after"), total.value(), odd_turns.value(),
                       random.counter().value()};
  };
  EXPECT_TRUE(are_close(results(true), results(false), 1e-6));
}

TEST_P(Effects, AWholeTrainingLoopRunsInOneStep) {
  const auto trained = [&](bool in_loop) {
    const Variable weight(Array::zeros({}));
    const Adam optimizer({.learning_rate = 0.1});
    const Step step = on().compile([&](const Batch& batch) {
      const auto update = [&](const Tensor& /*turn*/) {
        optimizer.apply(gradients(mean(square(batch.x * weight - 1)), {weight}));
      };
      in_loop ? static_cast<void>(three_times(update)) : update({});
      return Logs();
    });
    step(std::vector(in_loop ? 1 : 3, batch_));
    return weight.value();
  };
  EXPECT_TRUE(are_close(trained(true), trained(false), 1e-6));
}

TEST_P(Effects, AGradientCountsEveryReadOfAVariableThatALoopAssigns) {
  const Variable weight(Array::full({}, 1));
  const Logs logs = on().compile([&](const Batch& batch) {
    const auto body = [&](Carried carry, Carried items) {
      const Tensor sum_so_far = carry[0] + square(weight) * items[0];
      weight.assign(weight + 1);
      return ScanResult{{sum_so_far}};
    };
    return Logs{
        {"slope", gradients(scan(body, {zeros({})}, {batch.x}).carry[0], {weight})[0].value}};
  })(batch_);
  EXPECT_EQ(logs["slope"], 2 * (1 + 4 + 9 + 16));
}

TEST_P(Effects, AWrongIndexFailsTheStepEvenInsideALoop) {
  const Variable total(Array::zeros({}));
  const Step step = on().compile([&](const Batch& batch) {
    three_times([&](const Tensor& turn) { total.assign_add(take(batch.x, 3 * turn)); });
    return Logs();
  });
  EXPECT_EQ(error_of([&] { step(batch_); }), "take: the index 6 is outside the range -4 to 3");
  EXPECT_EQ(total.value().item(), 0);
}

TEST_P(Effects, PrintsComeInOrderForEachStepAndBeforeAFault) {
  const Step step = on().compile([&](const Batch& batch) {
    print("x", batch.x);
    three_times([&](const Tensor& turn) {
      print("turn", turn);
      const auto say = [&] {
        print("sum", sum(batch.x));
        return TensorList{};
      };
      cond(equal(turn, 1), say, [] { return TensorList{}; });
    });
    check(batch.x > 0, batch.x, "{} is too small");
    return Logs();
  });
  EXPECT_EQ(printed_by([&] {
              step({batch_, Element{floats({0, 0, 0, 0.5})}, batch_});
            }),
            "x: [1, 2, 3, 4]\nturn: 0\nturn: 1\nsum: 10\nturn: 2\n"
            "x: [0, 0, 0, 0.5]\nturn: 0\nturn: 1\nsum: 0.5\nturn: 2\n0 is too small");
}

TEST_P(Effects, TheDebugModeNamesTheOpAndLayerOfTheNanThatGetsOut) {
  const Variable kept(Array::zeros({}));
  const Step step = on(true).compile([&](const Batch& batch) {
    const Tensor harmless = where(batch.x > 5, log(batch.x - 5), batch.x);
    const Trace::Scope layer("block/root");
    three_times([&](const Tensor& turn) { kept.assign_add(sum(sqrt(harmless - turn))); });
    return Logs();
  });
  step(Element{floats({2, 2, 2, 3})});
  const Array before = kept.value();
  EXPECT_EQ(error_of([&] { step(batch_); }),
            "layer \"block/root\": the first NaN comes from sqrt(float32(4,))");
  EXPECT_THAT(error_of([&] {
                step(Element{floats({2, NAN, 2, 2})});
              }),
              HasSubstr("array 0 of the batch"));
  EXPECT_TRUE(are_identical({kept.value()}, {before}));
}

TEST_P(Effects, WideDtypesKeepTheirDigits) {
  const double tiny = 0x1p-40;
  const int64_t large = (int64_t{1} << 60) + 1;
  const Variable total(Array(std::vector{1 + tiny}));
  const Step step = on().compile(
      [&](const Batch& batch) {
        total.assign_add(sum(batch.x[0]) + constant(Array(std::vector{tiny})));
        return Logs{{"ids", sum(batch.x[1]) - large}};
      },
      {.keep_dtypes = true});
  const Logs logs = step(Element{{Array(std::vector(4, 1 + tiny)), Array(std::vector(4, large))}});
  EXPECT_EQ(total.value().item(), 5 + 6 * tiny);
  EXPECT_THAT(logs.array("ids").to_vector<int64_t>(), ElementsAre(3 * large));
}

TEST_P(Effects, CastsRoundAndSaturate) {
  const Logs logs = on().compile([&](const Batch& batch) {
    const auto through = [&](DType dtype) { return cast(cast(batch.x, dtype), DType::Float32); };
    return Logs{{"bfloat16", through(DType::BFloat16)},
                {"float16", through(DType::Float16)},
                {"int8", through(DType::Int8)},
                {"uint8", through(DType::UInt8)}};
  })(Element{floats({1.00390625, -1.01171875, 70000, NAN})});
  EXPECT_TRUE(are_identical(
      {logs.array("bfloat16"), logs.array("float16"), logs.array("int8"), logs.array("uint8")},
      {floats({1, -1.015625, 70144, NAN}), floats({1.00390625, -1.01171875, INFINITY, NAN}),
       floats({1, -1, 127, 0}), floats({1, 0, 255, 0})}));
}

TEST_P(Effects, EmptyTensorsPassThroughFeedsLoopsAndLogs) {
  const Logs logs = on().compile([&](const Batch& batch) {
    const Tensor none = batch.x[0];
    const auto body = [](Carried carry, Carried items) {
      return ScanResult{{carry[0] + 1, carry[1]}, {items[0]}};
    };
    return Logs{{"none", scan(body, {zeros({}), none}, {batch.x[1]}).carry[1] * 2},
                {"steps", scan(body, {zeros({}), none}, {none}).carry[0]},
                {"product", matmul(transpose(none), none)},
                {"all", all(none)},
                {"mean", mean(none)}};
  })(Element{{Array::zeros({0, 2}), floats({1, 2, 3})}});
  EXPECT_EQ(logs.array("none").shape(), Shape({0, 2}));
  EXPECT_TRUE(are_identical({logs.array("product")}, {Array::zeros({2, 2})}));
  EXPECT_EQ(logs["steps"], 0);
  EXPECT_EQ(logs["all"], 1);
  EXPECT_TRUE(std::isnan(logs["mean"]));
}

TEST_P(Effects, SortingIsStableAndPutsNanLast) {
  const Logs logs = on().compile([&](const Batch& batch) {
    return Logs{{"up", argsort(batch.x)}, {"down", argsort(batch.x, 0, true)}};
  })(Element{floats({NAN, 0.0, 2, -0.0, -INFINITY, 2, -NAN})});
  EXPECT_THAT(logs.array("up").to_vector<int>(), ElementsAre(4, 1, 3, 2, 5, 0, 6));
  EXPECT_THAT(logs.array("down").to_vector<int>(), ElementsAre(0, 6, 2, 5, 1, 3, 4));
}

TEST_P(Effects, DrawsHaveTheirOddsAndAreThoseOfEveryDevice) {
  constexpr int kCount = 20000;
  const auto draws = [](const Strategy& strategy) {
    const RandomStream random(11);
    const Logs logs = strategy.compile([&](const Batch& batch) {
      return Logs{{"classes", random.categorical(batch.x, kCount)},
                  {"dice", random.integers({kCount}, -2, 4)}};
    })(Element{floats({0, std::log(3.0F), -INFINITY, std::log(6.0F)}, {1, 4})});
    return std::vector{logs.array("classes"), logs.array("dice")};
  };
  const std::vector<Array> own = draws(on());
  EXPECT_TRUE(are_identical(own, draws(Strategy::on("reference"))));
  const auto share = [](const Array& values, int value) {
    return static_cast<double>(std::ranges::count(values.to_vector<int>(), value)) / kCount;
  };
  for (const auto& [drawn, odds] : {std::pair(0, 0.1), {1, 0.3}, {3, 0.6}})
    EXPECT_NEAR(share(own[0], drawn), odds, 0.012);
  EXPECT_EQ(share(own[0], 2), 0);
  for (int side = -2; side < 4; ++side) EXPECT_NEAR(share(own[1], side), 1.0 / 6, 0.012);
}

INSTANTIATE_TEST_SUITE_P(Devices, Effects,
                         ::testing::Values(std::pair("cpu", 1), std::pair("cpu", 3),
                                           std::pair("reference", 3), std::pair(kXlaDevice, 1),
                                           std::pair(kXlaDevice, 3)));

int64_t planned_bytes(const StepFunction& function, const Element& batch,
                      const char* device = "cpu") {
  return CompiledStep(Strategy::on(device, {.threads = 1}), function)
      .prepare(batch)
      .executable->scratch_bytes();
}

TEST(Remat, KeepsOnlyTheInputsOfEachBlock) {
  std::vector<Variable> weights;
  for (int i = 0; i < 6; ++i) weights.emplace_back(random_normal({16, 16}, i));
  const auto bytes = [&](bool forgets, const char* device) {
    const auto function = [&](const Batch& batch) {
      TensorList x = {batch.x};
      for (const Variable& weight : weights) {
        const auto block = [&](TensorList y) {
          for (int i = 0; i < 8; ++i) y[0] = tanh(matmul(y[0], weight));
          return y;
        };
        x = forgets ? remat(block, x) : block(x);
      }
      for (const auto& [weight, gradient] : gradients(square(x[0]), weights))
        weight.assign_sub(gradient);
      return Logs();
    };
    return planned_bytes(function, Element{Array::zeros({1, 4096, 16})}, device);
  };
  for (const char* device : {"cpu", kXlaDevice})
    EXPECT_LT(bytes(true, device), bytes(false, device) / 2) << device;
}

TEST(DynamicUpdate, TakesTheMemoryOfAVariableOrACarry) {
  const Variable cache(Array::zeros({2, 4096, 32}));
  const auto fill = [&](const Batch& batch) {
    three_times([&](const Tensor& turn) {
      cache.assign(dynamic_update_slice(cache, {0, turn, 0}, batch.x));
    });
    return Logs();
  };
  const auto write_once = [&](const Batch& batch) {
    cache.assign(dynamic_update_slice(cache, {0, 7, 0}, batch.x));
    return Logs();
  };
  const Element rows{Array::full({2, 1, 32}, 1)};
  const int64_t whole = 2 * 4096 * 32 * 4;
  EXPECT_LT(planned_bytes(write_once, rows), whole / 4);
  // The loop's checks come before any variable changes, so it works on one copy.
  EXPECT_LT(planned_bytes(fill, rows), whole * 5 / 4);
}

TEST(Steps, KeepABoundedNumberOfPrograms) {
  const Strategy strategy = Strategy::on("reference");
  const Variable total(Array::zeros({}));
  const Step step = strategy.compile([&](const Batch& batch) {
    total.assign_add(sum(batch.x));
    return Logs();
  });
  const auto run = [&](int64_t size) { step(Element{Array::full({size}, 1)}); };
  constexpr int kShapes = CompiledStep::kMostPrograms + 2;
  for (int size = 1; size <= kShapes; ++size) run(size);
  run(3);
  EXPECT_EQ(strategy.statistics().compilations, kShapes);
  run(1);
  run(2);
  EXPECT_EQ(strategy.statistics().compilations, kShapes + 2);
  EXPECT_EQ(total.value().item(), kShapes * (kShapes + 1) / 2 + 6);
}

TEST(Steps, RefuseWhatWouldHappenOnlyWhileTheyAreTraced) {
  const Variable scale(Array::full({}, 2), {.name = "scale"});
  const auto failure = [](const std::function<void(const Tensor&)>& action) {
    return error_of(
        [&] { run_function({}, [&](Carried x) { return action(x[0]), x; }, {floats({1})}); });
  };
  using X = const Tensor&;
  EXPECT_THAT(failure([&](X) { scale.value(); }), HasSubstr("\"scale\": value() inside a step"));
  EXPECT_THAT(failure([&](X) { scale.set_value(Array::zeros({})); }), HasSubstr("Use assign()"));
  EXPECT_THAT(failure([](X x) { x.value(); }), HasSubstr("Show it with print"));
  EXPECT_THAT(failure([](X x) { take(x, x); }), HasSubstr("indices must be integers, got float32"));
  EXPECT_THAT(failure([](X x) { dynamic_slice(x, {1}, {1}); }), HasSubstr("from 0 to 0, got 1"));
  EXPECT_THAT(failure([](X x) { max(slice(x, 0, 0, 0)); }), HasSubstr("axis 0 of (0,) is empty"));
  EXPECT_THAT(failure([](X x) {
                cond(
                    x > 0, [&] { return TensorList{x}; }, [&] { return TensorList{sum(x)}; });
              }),
              HasSubstr("returns [float32(1,)], and the other [float32()]"));
}

}  // namespace
}  // namespace lockstep
