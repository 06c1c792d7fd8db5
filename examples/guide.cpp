// The code of the first section of docs/guide.md, on made-up series.
//
//     guide [DEVICE [MODEL_DIR]]

#include <lockstep/lockstep.h>

#include <iostream>

namespace ls = lockstep;

// A layer that subtracts the mean of each series.
class Centre : public ls::LayerDefinition {
 public:
  ls::Tensors call(const ls::Tensors& inputs, const ls::CallOptions& /*options*/) override {
    const ls::Tensor& x = inputs;
    std::cout << "Tracing for " << ls::to_string(x.shape()) << '\n';  // on the host, once a shape
    return x - ls::mean(x, {1}, true);                                // on the device, every step
  }
};

void show_tracing(const ls::Strategy& strategy) {
  ls::Sequential model({ls::Layer(Centre()), ls::Dense({.units = 1})});
  model.compile({.loss = "mse", .strategy = strategy});
  model.fit(ls::Array::zeros({100, 6}), ls::Array::zeros({100, 1}),
            {.batch_size = 16, .epochs = 5, .verbose = 0});
}

void show_aggregation(const ls::Strategy& strategy) {
  ls::Sequential echo({ls::Input({1}), ls::Dense({.units = 1, .kernel_initializer = "ones"})});
  echo.compile({.loss = "mse", .strategy = strategy});
  const ls::Array errors(std::vector<float>{2, 2, 1}, {3, 1});  // squared: 4, 4 and 1
  const ls::Logs logs = echo.evaluate({errors, ls::Array::zeros({3, 1})}, {.batch_size = 2});
  std::cout << "Mean loss: " << logs["loss"] << '\n';  // 3, on any number of replicas
}

ls::Model make_model(const ls::Strategy& strategy) {
  auto inputs = ls::Input({5, 3});
  auto encoded = ls::LSTM({.units = 16})(inputs);
  ls::Model model(inputs, ls::Dense({.units = 1, .activation = "sigmoid"})(encoded));
  model.compile({.optimizer = ls::Adam({.learning_rate = 0.01}),
                 .loss = ls::BinaryCrossentropy(),
                 .metrics = {"accuracy"},
                 .steps_per_execution = 16,
                 .strategy = strategy});
  return model;
}

// The label says whether the first feature ends above its start.
ls::Element make_series(std::int64_t rows, std::int64_t seed) {
  const ls::Array x = ls::random_normal({rows, 5, 3}, seed, ls::DType::Float64);
  std::vector<int> rises;
  for (std::int64_t row = 0; row < rows; ++row) {
    const double* const series = x.row(row).data<double>();
    rises.push_back(series[12] > series[0] ? 1 : 0);
  }
  return {x, ls::Array(rises, {rows, 1})};
}

void train(const ls::Strategy& strategy, const std::string& model_dir) {
  const auto [x, y, weights] = make_series(2048, 1);
  const ls::Element held_out = make_series(256, 2);
  const ls::Data validation(held_out.x, held_out.y);
  ls::Model model = make_model(strategy);

  const auto data = ls::Dataset::from_arrays(x, y)  // float64 becomes float32
                        .shuffle(2048)
                        .batch(64, {.drop_remainder = true})  // the global batch
                        .prefetch();

  ls::EarlyStopping stopping({.patience = 3, .restore_best_weights = true});
  ls::ModelCheckpoint best(model_dir + "/best.keras", {.save_best_only = true});
  model.fit(data, {.epochs = 6,
                   .validation_data = validation,
                   .callbacks = {stopping, best, ls::TensorBoard(model_dir)},
                   .model_dir = model_dir,
                   .checkpoint_every = 100});
  model.save(model_dir + "/model.keras");

  ls::Model loaded = ls::load_model(model_dir + "/model.keras", strategy);
  std::cout << "Accuracy: " << loaded.evaluate(validation)["accuracy"] << '\n';
}

void train_as_advised(const ls::Strategy& strategy) {
  const auto [x, y, weights] = make_series(2048, 1);
  ls::Model model = make_model(strategy);
  model.set_dtype_policy("mixed_bfloat16");

  const ls::Tuning advice = ls::tune(model, {x, y}, {.batch_sizes = {64, 256}});
  std::cout << advice.report();
  ls::CompileOptions options = model.compile_options();
  options.optimizer =
      model.optimizer().with_learning_rate(advice.learning_rate, advice.warmup_steps);
  options.steps_per_execution = advice.steps_per_execution;
  model.compile(options);
  model.fit(x, y, {.batch_size = advice.batch_size, .epochs = 3});

  const double rate = ls::scale_learning_rate(0.001, 64, 1024, ls::ScalingRule::SquareRoot);
  std::cout << "Scaled rate: " << rate << '\n';  // 0.004
}

int main(int argc, char** argv) try {
  const std::string device = argc > 1 ? argv[1] : "cpu";
  const std::string model_dir = argc > 2 ? argv[2] : "guide";

  for (const ls::DeviceReport& found : ls::list_devices())
    std::cout << found.name << (found.usable ? ": " : ", not usable: ") << found.details << '\n';
  const auto strategy = ls::Strategy::on(device);  // "tpu", "cuda", "cpu", ...
  std::cout << "Replicas: " << strategy.replicas() << '\n';

  show_tracing(strategy);
  show_aggregation(strategy);
  train(strategy, model_dir);
  train_as_advised(strategy);
} catch (const ls::Interrupted& interruption) {
  return 128 + interruption.signal();  // a checkpoint is saved
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
