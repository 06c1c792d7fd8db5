#include "graph/cost.h"
#include "runtime/compiled_step.h"
#include "runtime/set_aside.h"
#include "support/models.h"
#include "support/op_cases.h"
#include "support/random_model.h"

namespace lockstep {
namespace {

constexpr std::array kShardings = {"none", "optimizer", "weights"};

std::vector<Array> arrays_in(const Logs& logs) {
  std::vector<Array> arrays;
  for (const std::string& name : logs.names()) arrays.push_back(logs.array(name));
  return arrays;
}

TEST(Sharding, RandomModelsEndOnTheSameWeights) {
  for (int seed = 0; seed < 7; ++seed) {
    const std::vector<Array> expected = train_random_model(seed, Strategy::on("reference"));
    for (const char* shard : kShardings) {
      for (const int replicas : {1, 3, 4}) {
        EXPECT_TRUE(are_close(train_random_model(seed, finely_sharded("cpu", replicas, shard)),
                              expected, 1e-4, 1e-2))
            << text("seed {}, {} on {} replicas", seed, shard, replicas);
      }
    }
  }
}

// XLA takes long to compile, so these are few. test_sharding.py has every placement, as a slow
// test.
TEST(Sharding, RandomModelsEndOnTheSameWeightsOnXla) {
  for (const auto& [seed, shard, replicas] : {std::tuple(1, "optimizer", 4), {2, "weights", 3}}) {
    EXPECT_TRUE(are_close(train_random_model(seed, finely_sharded(kXlaDevice, replicas, shard)),
                          train_random_model(seed, Strategy::on("cpu")), 1e-4, 1e-2))
        << shard;
  }
}

// The first argument is the batch in every other case, and the rest are always variables.
TEST(Sharding, EveryOpTakesShardedOperands) {
  int number = 0;
  for (const OpCase& op : op_cases()) {
    const std::vector<Array> arguments = op.arguments(DType::Float32);
    const bool has_batch = ++number % 2 == 0 && !arguments.empty();
    const auto run = [&](const Strategy& strategy) {
      const std::vector<Variable> variables(arguments.begin(), arguments.end());
      return arrays_in(strategy.compile([&](const Batch& batch) {
        TensorList inputs(variables.begin(), variables.end());
        if (has_batch) inputs[0] = batch.x[0];
        Logs results;
        for (const Tensor& result : op.with_gradients(inputs))
          results.set(std::to_string(results.names().size()), result);
        return results;
      })(Element{has_batch ? arguments[0] : Array::zeros({1})}));
    };
    EXPECT_TRUE(are_close(run(finely_sharded(number % 3 == 0 ? "reference" : "cpu", 3, "weights")),
                          run(Strategy::on("reference")), 2e-5, 1))
        << op.name;
  }
}

/// Six weights, which a loop around all of them uses, and which a branch and a loop update.
std::vector<Array> run_with_bodies(const Strategy& strategy, int64_t rows) {
  std::vector<Variable> weights;
  std::vector<Variable> moments;
  for (int i = 0; i < 6; ++i) {
    weights.emplace_back(random_normal({5, 5}, i));
    moments.emplace_back(Array::zeros({5, 5}));
  }
  const auto through_all = [&](const TensorList& state) {
    Tensor x = state[0];
    for (const Variable& weight : weights) x = tanh(matmul(x, transpose(weight)) * 0.5);
    return TensorList{x, state[1] + 1};
  };
  const auto twice = [](const TensorList& state) { return state.back() < 2; };
  const Step step = strategy.compile([&](const Batch& batch) {
    const Tensor loss = mean(square(while_loop(twice, through_all, {batch.x, zeros({})}, 2)[0]));
    const std::vector<Gradient> found = gradients(loss, weights);
    const auto follow = [&] {
      for (size_t i = 0; i < found.size(); ++i) moments[i].assign(moments[i] / 2 + found[i].value);
      return TensorList{max(moments[0])};
    };
    const Tensor most = cond(loss > 0, follow, [] { return TensorList{zeros({})}; })[0];
    const auto descend = [&](const TensorList& state) {
      for (size_t i = 0; i < found.size(); ++i) weights[i].assign_sub(moments[i] * 0.1);
      return TensorList{state[0] + 1};
    };
    while_loop(twice, descend, {zeros({})});
    return Logs{{"loss", loss}, {"most", most}, {"least", min(weights[1])}};
  });
  std::vector<Array> results =
      arrays_in(step(std::vector(2, Element{random_normal({rows, 5}, 9)})));
  for (const Variable& weight : weights) results.push_back(weight.value());
  return results;
}

TEST(Sharding, BodiesReadAndAssignParts) {
  for (const int64_t rows : {1, 7}) {
    const std::vector<Array> expected = run_with_bodies(Strategy::on("reference"), rows);
    for (const char* shard : {"optimizer", "weights"})
      EXPECT_TRUE(are_close(run_with_bodies(finely_sharded("cpu", 3, shard), rows), expected))
          << shard;
    if (rows == 1) continue;
    EXPECT_TRUE(
        are_close(run_with_bodies(finely_sharded(kXlaDevice, 4, "weights"), rows), expected));
  }
}

// With one row for each replica, a bias has the shape of a replica's activations.
TEST(Sharding, APartIsNeverCutFromAReplicasOwnRows) {
  const Variable bias(floats({1, 2, 3}));
  const Logs logs = finely_sharded("cpu", 3, "weights").compile([&](const Batch& batch) {
    return Logs{{"y", batch.x + bias}};
  })(Element{floats({10, 20, 30, 40, 50, 60, 70, 80, 90}, {3, 3})});
  EXPECT_THAT(logs.array("y").to_vector(), ElementsAre(11, 22, 33, 41, 52, 63, 71, 82, 93));
}

TEST(Sharding, PaddingReachesNoSumAndNoCheck) {
  const Variable weight(floats({1, 2, 4, 8, 8}));
  const Logs logs = finely_sharded("cpu", 4, "weights").compile([&](const Batch& /*batch*/) {
    weight.assign(weight.read() / weight.read() * -1 / weight.read());
    return Logs{{"sum", sum(weight)}, {"max", max(weight)}};
  })(Element{floats({0})});
  EXPECT_EQ(logs["sum"], -2);
  EXPECT_EQ(logs["max"], -0.125);
}

/// Twelve layers of 64 KiB each, with momentum.
Model deep_stack(const Strategy& strategy, const std::string& policy = "float32") {
  set_random_seed(1);
  Sequential model({Input({128})});
  for (int i = 0; i < 12; ++i) model.add(Dense({.units = 128, .activation = "tanh"}));
  model.set_dtype_policy(policy);
  model.compile({.optimizer = SGD({.momentum = 0.9}), .loss = "mse", .strategy = strategy});
  return model;
}
constexpr int64_t kStackBytes = 12 * (64 << 10);

Data stack_data() { return {random_normal({16, 128}, 1), random_normal({16, 128}, 2)}; }

struct Footprint {
  int64_t state = 0;
  int64_t scratch = 0;
};

Footprint footprint_of(const std::string& shard, const std::string& policy) {
  const Strategy strategy = Strategy::on("cpu", {.replicas = 4, .threads = 4, .shard = shard});
  Model model = deep_stack(strategy, policy);
  CompiledStep step(strategy, [&](const Batch& batch) { return model.train_step(batch); });
  const auto& variant = step.prepare({Array::zeros({8, 128}), Array::zeros({8, 128})});
  const Graph& graph = variant.traced.program.graph;
  Footprint found{.scratch = estimate_working_bytes(graph)};
  for (const Type& type : graph.types(graph.parameters)) found.state += byte_size(type);
  return found;
}

TEST(Sharding, AReplicaHoldsItsPartsAndAFewWholeWeights) {
  for (const char* policy : {"float32", "mixed_bfloat16"}) {
    const auto share = [](int64_t bytes) { return static_cast<double>(bytes) / kStackBytes; };
    EXPECT_NEAR(share(footprint_of("none", policy).state), 2, 0.05);
    EXPECT_NEAR(share(footprint_of("optimizer", policy).state), 1.25, 0.05);
    EXPECT_NEAR(share(footprint_of("weights", policy).state), 0.5, 0.05);
    EXPECT_GT(share(footprint_of("none", policy).scratch), 1);
    EXPECT_LT(share(footprint_of("weights", policy).scratch), 0.6) << policy;
  }
}

/// The CPU, as if each replica had so much memory.
class SmallDevice : public Device {
 public:
  SmallDevice(std::shared_ptr<Device> real, int64_t bytes)
      : real_(std::move(real)), bytes_(bytes) {}

  std::string name() const override { return "small"; }
  ReplicaLayout layout() const override { return real_->layout(); }
  int64_t memory_bytes() const override { return bytes_; }
  std::shared_ptr<Buffer> upload(Array value) override { return real_->upload(value); }
  std::shared_ptr<Buffer> upload_parts(std::vector<Array> parts) override {
    return real_->upload_parts(parts);
  }
  std::unique_ptr<Executable> compile(const Program& program) override {
    return real_->compile(program);
  }

 private:
  std::shared_ptr<Device> real_;
  int64_t bytes_;
};

TEST(Sharding, ByDefaultItIsTheLeastThatFitsAndIsSaid) {
  for (const auto& [stacks, expected] :
       {std::pair(5.0, "none"), {2.5, "optimizer"}, {1.3, "weights"}}) {
    const Strategy strategy = Strategy::on("cpu", {.replicas = 4});
    state_of(strategy)->device = std::make_shared<SmallDevice>(
        state_of(strategy)->device, static_cast<int64_t>(stacks * kStackBytes));
    Model model = deep_stack(strategy);
    const Warnings warnings;
    const Array before = model.predict(stack_data());
    ::testing::internal::CaptureStdout();
    model.fit(stack_data(), {.batch_size = 8, .verbose = 2});
    EXPECT_THAT(::testing::internal::GetCapturedStdout(), HasSubstr(text("sharding {}", expected)));
    EXPECT_EQ(strategy.shard(), expected);
    EXPECT_EQ(warnings.messages.size(), stacks < 5 ? 1 : 0);
    // The step that ran before takes the weights as they now lie.
    EXPECT_FALSE(are_close(model.predict(stack_data()), before));
    EXPECT_EQ(strategy.statistics().variable_downloads, stacks < 2 ? 12 : 0);
  }
}

TEST(Sharding, ACheckpointResumesUnderAnyOtherPlacement) {
  const auto train = [](const Strategy& strategy, const std::string& folder, int epochs) {
    Model model = deep_stack(strategy);
    model.fit(stack_data(), {.batch_size = 8, .epochs = epochs, .model_dir = folder, .verbose = 0});
    return model.get_weights();
  };
  const auto on = [](int replicas, const char* shard) {
    return Strategy::on("cpu", {.replicas = replicas, .shard = shard});
  };
  const TemporaryFolder folder;
  train(on(3, "weights"), folder / "same", 2);
  const std::vector<Array> unbroken = train(on(3, "weights"), "", 4);
  EXPECT_TRUE(are_identical(train(on(3, "weights"), folder / "same", 4), unbroken));
  train(on(4, "weights"), folder / "moved", 1);
  train(on(1, "none"), folder / "moved", 2);
  train(on(2, "optimizer"), folder / "moved", 3);
  EXPECT_TRUE(are_close(train(on(5, "weights"), folder / "moved", 4), unbroken));
}

TEST(Sharding, ValuesWaitOnDiskForAStrategyThatShards) {
  const Array value = random_normal({300, 300}, 1);
  const auto loaded = [&] {
    Variable variable = zero_variable({DType::Float32, value.shape()}, "kernel");
    variable.set_value(value);
    return variable;
  };
  EXPECT_TRUE(state_of(loaded()).on_host.defined());
  const Strategy strategy = Strategy::on("reference", {.replicas = 2, .shard = "weights"});
  const std::vector<Variable> waiting = {loaded(), loaded()};
  EXPECT_FALSE(state_of(waiting[1]).on_host.defined());
  EXPECT_TRUE(are_identical({waiting[1].value(), waiting[0].read().value()}, {value, value}));
  // Eager code keeps what it works on in memory.
  waiting[0].assign(waiting[0] * 2);
  EXPECT_TRUE(state_of(waiting[0]).on_host.defined());
}

TEST(Sharding, ALargeInitialValueIsComputedWhenItIsNeeded) {
  const Variable huge = deferred_variable(full({1 << 20, 1 << 20}, 1) * 2, "huge");
  EXPECT_EQ(huge.shape().elements(), int64_t{1} << 40);
  const Variable kernel = deferred_variable(full({200, 200}, 1) * 2, "kernel");
  EXPECT_TRUE(are_identical({kernel.value()}, {Array::full({200, 200}, 2)}));
}

TEST(Sharding, AnUnknownNameIsRefused) {
  EXPECT_THAT(error_of([] { Strategy::on("cpu", {.shard = "all"}); }),
              HasSubstr("auto, none, optimizer or weights, got \"all\""));
}

}  // namespace
}  // namespace lockstep
