#include "support/models.h"
#include "support/op_cases.h"
#include "support/random_model.h"

namespace lockstep {
namespace {

/// Runs on the real XLA CPU plugin too, with as many devices as replicas.
class Replicas : public ::testing::TestWithParam<const char*> {
 protected:
  static Strategy on(int replicas) { return Strategy::on(GetParam(), {.replicas = replicas}); }

  static void expect_as_one_replica(const std::function<std::vector<Array>(const Strategy&)>& run) {
    set_random_seed(1);
    const std::vector<Array> expected = run(Strategy::on("cpu"));
    set_random_seed(1);
    EXPECT_TRUE(are_close(run(on(4)), expected, 1e-4, 1e-3));
  }

  /// The weights, the losses and the predictions after two epochs.
  static std::vector<Array> trained(Model model, const CompileOptions& options, const Data& data,
                                    int64_t batch_size) {
    model.compile(options);
    const History history = model.fit(data, {.batch_size = batch_size, .epochs = 2, .verbose = 0});
    std::vector<Array> results = model.get_weights();
    for (const auto& [name, values] : history.history) results.emplace_back(history[name]);
    results.push_back(model.predict(data, {.batch_size = batch_size}));
    return results;
  }
};

Model masked_tagger() {
  return Sequential({Input({4}, {.dtype = DType::Int32}),
                     Embedding({.input_dim = 3, .output_dim = 3, .mask_zero = true}),
                     LSTM({.units = 2, .kernel_regularizer = L2(0.1), .return_sequences = true}),
                     Dense({.units = 1})});
}

TEST_P(Replicas, NineRowsInBatchesOfEightWithDropoutAndShuffling) {
  expect_as_one_replica([](const Strategy& strategy) {
    return trained(small_model(), {.loss = "mse", .metrics = {"mae"}, .strategy = strategy},
                   {random_normal({9, 3}, 1), random_normal({9}, 2)}, 8);
  });
}

TEST_P(Replicas, PaddingIsNeverARowOfZeros) {
  const Loss nan_on_zeros([](const Tensor& y, const Tensor& p) { return square(p / y - 1); });
  const Array x = floats({1, 2, 3, 4, 5}, {5, 1});
  Model model = identity_model({.optimizer = SGD(), .loss = nan_on_zeros, .strategy = on(4)});
  EXPECT_FLOAT_EQ(model.train_on_batch(x, floats({2, 4, 6, 8, 10}, {5, 1}))["loss"], 0.25);
  EXPECT_FLOAT_EQ(model.get_weights()[0].item(), 1.005);
}

TEST_P(Replicas, PenaltiesWeightsAndMasksThroughFitAndACustomLoop) {
  const Element batch{random_ids({7, 4}, 3, 1), random_normal({7, 4, 1}, 2),
                      random_uniform({7}, 3)};
  expect_as_one_replica([&](const Strategy& strategy) {
    return trained(
        masked_tagger(),
        {.optimizer = SGD(), .loss = "mse", .weighted_metrics = {"mae"}, .strategy = strategy},
        {batch.x, batch.y, batch.sample_weight}, 7);
  });
  expect_as_one_replica([&](const Strategy& strategy) {
    const Model model = masked_tagger();
    const SGD optimizer;
    const Logs logs = strategy.compile([&](const Batch& b) {
      const Tensor data_loss =
          MeanSquaredError()(b.y, model(b.x, {.training = true}), b.sample_weight);
      const Tensor loss = data_loss + model.regularization_loss();
      optimizer.apply(gradients(loss, model.trainable_variables()));
      return Logs{{"loss", loss}};
    })(std::vector(3, batch));
    std::vector<Array> results = model.get_weights();
    results.push_back(logs.array("loss"));
    return results;
  });
}

TEST_P(Replicas, AMaskedMeanIsOverAllValidTokens) {
  const Step step = on(2).compile([](const Batch& b) {
    const Tensor predictions = expand_dims(b.x, -1).with_mask(b.x[0] >= 0);
    return Logs{{"loss", MeanAbsoluteError()(zeros_like(predictions), predictions)}};
  });
  EXPECT_EQ(step(Element{floats({6, -1, 0, 0}, {2, 2})})["loss"], 2);
}

TEST_P(Replicas, ClippingSeesTheWholeGradientAndLogsAreGlobal) {
  const Variable weight(Array::zeros({}));
  const SGD optimizer({.learning_rate = 1.0, .clipvalue = 1});
  const Logs logs = on(2).compile([&](const Batch& b) {
    optimizer.apply(gradients(sum(b.x * weight), {weight}));
    return Logs{{"sum", sum(b.x)}, {"least", min(b.x)}};
  })(Element{floats({10, -8})});
  EXPECT_EQ(weight.value().item(), -1);
  EXPECT_EQ(logs["sum"], 2);
  EXPECT_EQ(logs["least"], -8);
}

TEST_P(Replicas, BatchNormOnFiveRows) {
  expect_as_one_replica([](const Strategy& strategy) {
    const Sequential model({Input({3}), Dense({.units = 4, .activation = "tanh"}),
                            BatchNormalization({.momentum = 0.5}), Dense({.units = 1})});
    return trained(model,
                   {.optimizer = SGD({.learning_rate = 0.1}), .loss = "mse", .strategy = strategy},
                   {random_normal({5, 3}, 1), random_normal({5}, 2)}, 5);
  });
}

TEST_P(Replicas, AStatefulLstmWithBothDropouts) {
  expect_as_one_replica([](const Strategy& strategy) {
    const Sequential model(
        {Input({3, 2}, {.batch_size = 5}),
         LSTM({.units = 2, .dropout = 0.3, .recurrent_dropout = 0.3, .stateful = true})});
    return trained(model, {.optimizer = SGD(), .loss = "mse", .strategy = strategy},
                   {random_normal({15, 3, 2}, 1), random_normal({15, 2}, 2)}, 5);
  });
}

TEST_P(Replicas, AFaultOnOneReplicaStopsAll) {
  Model model = identity_model({.loss = "mse", .strategy = on(4)});
  EXPECT_THAT(error_of([&] {
                model.train_on_batch(floats({1, 1, 1, NAN}, {4, 1}), Array::zeros({4}));
              }),
              HasSubstr("loss is NaN"));
  EXPECT_EQ(model.get_weights()[0].item(), 1);
}

TEST_P(Replicas, ARunPrintsItsBatchesAndKeepsItsLearningRate) {
  Model model = small_model({.strategy = on(4)});
  ::testing::internal::CaptureStdout();
  model.fit(random_normal({10, 3}, 1), Array::zeros({10}), {.batch_size = 10, .verbose = 2});
  EXPECT_THAT(::testing::internal::GetCapturedStdout(),
              HasSubstr("a global batch of 10, 3 per replica"));
  EXPECT_FLOAT_EQ(model.optimizer().learning_rate(), 0.01);
}

TEST_P(Replicas, ARunCompilesOncePerShapeAndKeepsItsWeightsOnTheDevice) {
  const Strategy strategy = on(4);
  Model model = small_model({.steps_per_execution = 2, .strategy = strategy});
  Recorder recorder;
  recorder.action = [&](const std::string& event) {
    model.optimizer().set_learning_rate(0.001 * static_cast<double>(event.size()));
  };
  const Data data(random_normal({27, 3}, 1), Array::zeros({27}));
  model.fit(data, {.batch_size = 8,
                   .epochs = 3,
                   .validation_data = data,
                   .callbacks = {recorder},
                   .verbose = 0});
  EXPECT_EQ(strategy.statistics().compilations, 4);
  EXPECT_EQ(strategy.statistics().executions, 18);
  EXPECT_EQ(strategy.statistics().variable_downloads, 0);
}

// Arguments whose first size is the first one's count as the batch, so ops meet it on all kinds of
// axes.
TEST_P(Replicas, EveryOpMatchesTheReference) {
  for (const OpCase& op : op_cases()) {
    const auto run = [&](const Strategy& strategy) {
      const Logs logs = strategy.compile([&](const Batch& batch) {
        Logs results;
        for (const Tensor& result : op.with_gradients(batch.x.items()))
          results.set(std::to_string(results.names().size()), result);
        return results;
      })(Element{op.arguments(DType::Float32)});
      std::vector<Array> arrays;
      for (const std::string& name : logs.names()) arrays.push_back(logs.array(name));
      return arrays;
    };
    EXPECT_TRUE(are_close(run(on(2)), run(Strategy::on("reference")), 2e-5, 1)) << op.name;
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, Replicas, ::testing::Values("cpu", kXlaDevice));

TEST(Partition, OneToEightReplicasAgreeOnRandomModels) {
  for (int seed = 0; seed < 14; ++seed) {
    const std::vector<Array> expected = train_random_model(seed, Strategy::on("cpu"));
    for (int replicas = 2; replicas <= 8; ++replicas) {
      EXPECT_TRUE(are_close(train_random_model(seed, Strategy::on("cpu", {.replicas = replicas})),
                            expected, 1e-4, 1e-2))
          << text("seed {}, {} replicas", seed, replicas);
    }
  }
}

TEST(Partition, KeepsTheValuesOfRandomGraphs) {
  for (int seed = 1; seed < 100; ++seed) {
    const RandomGraph random(seed);
    const auto run = [&](int replicas) {
      const Logs logs =
          Strategy::on("cpu", {.replicas = replicas}).compile([&](const Batch& batch) {
            const TensorList results = random.function(batch.x.items());
            return Logs{{"y", results[0]}, {"dx", results.back()}};
          })(Element{random.arguments});
      return std::vector{logs.array("y"), logs.array("dx")};
    };
    EXPECT_TRUE(are_close(run(2 + seed % 4), run(1), 1e-4, 1)) << seed;
  }
}

TEST(Partition, APlainStepNeedsOneAllReduceAndALoopNone) {
  Sequential model({Input({6, 2}), LSTM({.units = 3, .activation = "relu"}), Dropout({.rate = 0.5}),
                    Dense({.units = 4, .activation = "softmax"})});
  model.compile({.loss = "sparse_categorical_crossentropy",
                 .metrics = {"accuracy"},
                 .strategy = Strategy::on("cpu", {.replicas = 4})});
  EXPECT_THAT(model.explain({.batch_size = 30}),
              AllOf(HasSubstr("Collectives: 1 all-reduce a step"),
                    HasSubstr("30 global, 8 per replica, 2 rows of padding")));
}

}  // namespace
}  // namespace lockstep
