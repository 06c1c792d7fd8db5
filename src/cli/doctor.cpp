#include <fmt/format.h>

#include <cmath>
#include <iostream>

#include "cli/arguments.h"

// Holds a device to the reference interpreter.
namespace lockstep::cli {
namespace {

using Results = std::vector<Array>;
using Trial = std::function<Results(const Strategy&)>;

/// The value of a function of a batch of images and a kernel, and its gradients.
Trial op_trial(const std::function<Tensor(const Tensor& x, const Tensor& kernel)>& function) {
  return [=](const Strategy& strategy) {
    const Variable kernel(random_normal({3, 3, 4, 4}, 1));
    const Logs logs = strategy.compile([&](const Batch& batch) {
      const std::vector<Tensor> inputs = {batch.x, kernel};
      const Tensor y = function(inputs[0], inputs[1]);
      const std::vector<Tensor> slopes = gradients(mean(sin(y)), inputs);
      return Logs{{"y", y}, {"dx", slopes[0]}, {"dkernel", slopes[1]}};
    })(Element{random_normal({11, 6, 5, 4}, 2)});
    return Results{logs.array("y"), logs.array("dx"), logs.array("dkernel")};
  };
}

Results train_briefly(const Strategy& strategy) {
  set_random_seed(1);
  Sequential model({Input({6}, {.dtype = DType::Int32}),
                    Embedding({.input_dim = 9, .output_dim = 4, .mask_zero = true}),
                    LSTM({.units = 5}), BatchNormalization(), Dropout({.rate = 0.2}),
                    Dense({.units = 1, .activation = "sigmoid"})});
  model.compile({.optimizer = SGD({.learning_rate = 0.05, .momentum = 0.9}),
                 .loss = "binary_crossentropy",
                 .steps_per_execution = 2,
                 .strategy = strategy});
  std::vector<float> ids = random_uniform({43, 6}, 1).to_vector();
  for (float& id : ids) id *= 9;
  const History history = model.fit(Array(ids, {43, 6}), random_uniform({43, 1}, 2),
                                    {.batch_size = 12, .epochs = 2, .verbose = 0});
  Results results = model.get_weights();
  results.emplace_back(history["loss"]);
  return results;
}

std::vector<std::pair<std::string, Trial>> trials() {
  using T = const Tensor&;
  return {
      {"elementwise ops", op_trial([](T x, T) {
         return tanh(x) * sigmoid(x) + erf(x) + log1p(square(x)) / sqrt(1 + abs(x)) +
                relu(x) * exp(-abs(x));
       })},
      {"shapes and softmax", op_trial([](T x, T) {
         return softmax(concatenate({transpose(x, {0, 2, 1, 3}),
                                     pad(slice(flip(moveaxis(x, 1, 2), 3), 2, 0, 6, 2), 2, 1, 2)},
                                    3));
       })},
      {"matrix products", op_trial([](T x, T k) {
         return einsum("bhwc,bhvc->bhwv", matmul(x, sum(k, {0, 1})), x) / 20;
       })},
      {"convolutions", op_trial([](T x, T k) {
         return conv2d(conv2d(x, k, {2, "same"}), slice(k, 2, 0, 2), {1, "same"}) / 20;
       })},
      {"pooling", op_trial([](T x, T) {
         return max_pool2d(x, 3, {2, "same"}) + average_pool2d(x, 2, {2, "same"});
       })},
      {"loops", op_trial([](T x, T k) {
         const auto body = [&](const std::vector<Tensor>& carry, const std::vector<Tensor>& items) {
           return ScanResult{{tanh(matmul(carry[0], mean(k, {0, 1})) + items[0])}};
         };
         return scan(body, {mean(x, {1})}, {moveaxis(x, 1, 0)}).carry[0];
       })},
      {"collectives", op_trial([](T x, T) {
         return einsum("ahwc,bhwc->ab", normalize(x, {0, 1, 2}, 1e-3).value,
                       x - max(x, {0}, true)) /
                100;
       })},
      {"a short training run", train_briefly},
  };
}

/// The largest difference, as a share of the largest value of its array. NaN if either has one.
double largest_error(const Results& actual, const Results& expected) {
  double largest = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::vector<double> got = actual.at(i).to_vector<double>();
    const std::vector<double> wanted = expected[i].to_vector<double>();
    double scale = 1e-3;
    for (const double value : wanted) scale = std::max(scale, std::abs(value));
    for (size_t k = 0; k < wanted.size(); ++k) {
      const double error = std::abs(got.at(k) - wanted[k]) / scale;
      if (std::isnan(error)) return error;
      largest = std::max(largest, error);
    }
  }
  return largest;
}

}  // namespace

void doctor(const Arguments& arguments) {
  std::cout << "Devices:\n";
  for (const DeviceReport& device : list_devices())
    std::cout << fmt::format("  {:10} {:12} {}\n", device.name,
                             device.usable ? "usable" : "not usable", device.details);

  // On a CPU, replicas cost nothing, and without them no collective would run.
  Arguments chosen = arguments;
  if (chosen.strategy.replicas == 0 && chosen.device.ends_with("cpu")) chosen.strategy.replicas = 4;
  const Strategy strategy = open_strategy(chosen);
  const Strategy reference = Strategy::on("reference");
  std::cout << fmt::format("Checking {} with {} replicas against the reference:\n",
                           strategy.device(), strategy.replicas());
  int failures = 0;
  for (const auto& [name, trial] : trials()) {
    constexpr double kTolerance = 1e-4;
    std::string verdict;
    try {
      const double error = largest_error(trial(strategy), trial(reference));
      verdict =
          fmt::format("{} (relative error {:.1e})", error <= kTolerance ? "ok" : "FAILED", error);
    } catch (const Error& error) {
      verdict = fmt::format("FAILED: {}", error.what());
    }
    failures += verdict.starts_with("ok") ? 0 : 1;
    std::cout << fmt::format("  {:22} {}\n", name, verdict) << std::flush;
  }
  if (failures > 0) throw Error(fmt::format("{} checks failed on {}", failures, strategy.device()));
  std::cout << "All checks passed.\n";
}

}  // namespace lockstep::cli
