#include "backend/cpu/cpu_device.h"
#include "runtime/state.h"
#include "support/op_cases.h"

namespace lockstep {
namespace {

/// Slices whatever can be sliced, however small.
Strategy eager_to_slice(int replicas = 1) {
  Strategy strategy = Strategy::on("reference");
  state_of(strategy)->device = make_cpu_device(
      {.replicas = replicas, .threads = 2, .profile = true}, {.least_slices = 2,
                                                              .least_elements = 1,
                                                              .slice_elements = 40,
                                                              .product_rows = 1,
                                                              .needs_product = false});
  return strategy;
}

bool has_sliced(const Strategy& strategy) {
  return strategy.profile().report.find("slices") != std::string::npos;
}

std::vector<Array> run_on_batch(const Strategy& strategy, const TracedFunction& function,
                                const std::vector<Array>& arguments) {
  const Logs logs = strategy.compile([&](const Batch& batch) {
    Logs results;
    for (const Tensor& result : function(batch.x.items()))
      results.set(std::to_string(results.names().size()), result);
    return results;
  })(Element{arguments});
  std::vector<Array> arrays;
  for (const std::string& name : logs.names()) arrays.push_back(logs.array(name));
  return arrays;
}

TEST(Slicing, KeepsTheValuesOfEveryOpAndOfRandomGraphs) {
  int sliced = 0;
  const auto check = [&](const std::string& name, const TracedFunction& function,
                         const std::vector<Array>& arguments) {
    const Strategy strategy = eager_to_slice();
    EXPECT_TRUE(are_close(run_on_batch(strategy, function, arguments),
                          run_on_batch(Strategy::on("reference"), function, arguments), 2e-5, 1))
        << name;
    sliced += has_sliced(strategy) ? 1 : 0;
  };
  for (const OpCase& op : op_cases())
    check(
        op.name, [&](const TensorList& x) { return op.with_gradients(x); },
        op.arguments(DType::Float32));
  for (int seed = 0; seed < 100; ++seed) {
    const RandomGraph random(seed);
    check(text("seed {}", seed), random.function, random.arguments);
  }
  EXPECT_GT(sliced, 100);
}

Model residual_network(int64_t side, int filters) {
  const auto block = [&](const Symbol& x, int size) -> Symbol {
    return BatchNormalization({.epsilon = 0.1})(
        Conv2D({.filters = filters, .kernel_size = size, .padding = "same", .use_bias = false})(x));
  };
  const Symbol images = Input({side, side, 2});
  const Symbol first = ReLU()(block(images, 3));
  const Symbol inner =
      DepthwiseConv2D({.kernel_size = 3, .padding = "same"})(ReLU()(block(first, 3)));
  const Symbol joined = ReLU()(Add()({first, block(Dropout({.rate = 0.2})(inner), 1)}));
  return {images, Dense({.units = 2})(GlobalAveragePooling2D()(MaxPooling2D()(joined)))};
}

Model attention_network() {
  const Symbol tokens = Input({33}, {.dtype = DType::Int32});
  const Symbol x = Embedding({.input_dim = 6, .output_dim = 4, .mask_zero = true})(tokens);
  const Symbol attended =
      MultiHeadAttention({.num_heads = 2, .key_dim = 3, .dropout = 0.2})({x, x});
  const Symbol mixed =
      Dense({.units = 4, .activation = "gelu"})(LayerNormalization()(Add()({x, attended})));
  return {tokens, Dense({.units = 2})(GRU({.units = 3})(mixed))};
}

std::vector<Array> train_sliced(const std::function<Model()>& make, const Array& x,
                                int64_t batch_size, const Strategy& strategy) {
  set_random_seed(1);
  Model model = make();
  model.compile({.optimizer = SGD({.learning_rate = 0.05}),
                 .loss = "mse",
                 .metrics = {"mae"},
                 .strategy = strategy});
  const History history =
      model.fit(x, random_normal({x.shape()[0], 2}, 2), {.batch_size = batch_size, .verbose = 0});
  std::vector<Array> results = model.get_weights();
  append(results, std::array<Array, 2>{Array(history["loss"]),
                                       model.predict(x, {.batch_size = batch_size})});
  return results;
}

TEST(Slicing, TrainsModelsAsTheReferenceDoes) {
  const std::vector<std::pair<std::function<Model()>, Array>> cases = {
      {[] { return residual_network(4, 3); }, random_normal({19, 4, 4, 2}, 1)},
      {attention_network, random_ids({19, 33}, 6, 1)}};
  for (const auto& [make, x] : cases) {
    const std::vector<Array> expected = train_sliced(make, x, 11, Strategy::on("reference"));
    for (const int replicas : {1, 2}) {
      const Strategy strategy = eager_to_slice(replicas);
      EXPECT_TRUE(are_close(train_sliced(make, x, 11, strategy), expected, 1e-4, 1e-2));
      EXPECT_TRUE(has_sliced(strategy));
    }
  }
}

TEST(Slicing, GivesTheSameBitsOnAnyThreads) {
  const auto train_on = [](int threads) {
    const Strategy strategy = Strategy::on("cpu", {.threads = threads, .profile = true});
    std::vector<Array> results = train_sliced([] { return residual_network(16, 16); },
                                              random_normal({19, 16, 16, 2}, 1), 19, strategy);
    EXPECT_TRUE(has_sliced(strategy));
    return results;
  };
  const std::vector<Array> expected = train_on(1);
  for (const int threads : {3, 64}) EXPECT_TRUE(are_identical(train_on(threads), expected));
}

TEST(Slicing, TakesASmallHeadOnlyOnALargeBatch) {
  const auto make = []() -> Model {
    const Symbol x = Input({150});
    return {x, Dense({.units = 2})(Dense({.units = 250, .activation = "relu"})(x))};
  };
  const Array x = random_normal({131, 150}, 1);
  for (const int64_t batch : {100, 131}) {
    const Strategy strategy = Strategy::on("cpu", {.threads = 3, .profile = true});
    const std::vector<Array> found = train_sliced(make, x, batch, strategy);
    EXPECT_EQ(has_sliced(strategy), batch == 131);
    EXPECT_TRUE(
        are_close(found, train_sliced(make, x, batch, Strategy::on("reference")), 1e-4, 1e-2));
    EXPECT_TRUE(
        are_identical(found, train_sliced(make, x, batch, Strategy::on("cpu", {.threads = 1}))));
  }
}

TEST(Slicing, MomentsKeepTheirDigitsFarFromZero) {
  const auto variance = [](const TensorList& x) -> TensorList {
    return {normalize(x[0] + 1000, {0, 1}, 0).variance};
  };
  const Array x = random_normal({9, 40, 3}, 1);
  EXPECT_TRUE(are_close(run_on_batch(eager_to_slice(), variance, {x}),
                        run_on_batch(Strategy::on("reference"), variance, {x})));
}

}  // namespace
}  // namespace lockstep
