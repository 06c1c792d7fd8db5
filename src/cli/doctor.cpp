#include <fmt/format.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <filesystem>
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

/// Trains a new model, with dropout and shuffled rows, and gives its weights and losses.
Results train_briefly(const Strategy& strategy, const std::string& model_dir = "") {
  set_random_seed(1);
  // The wide layer is large enough to be sharded.
  Sequential model(
      {Input({6}, {.dtype = DType::Int32}),
       Embedding({.input_dim = 9, .output_dim = 4, .mask_zero = true}), LSTM({.units = 5}),
       BatchNormalization(), Dropout({.rate = 0.2}), Dense({.units = 131, .activation = "tanh"}),
       Dense({.units = 257, .activation = "tanh"}), Dense({.units = 1, .activation = "sigmoid"})});
  model.compile({.optimizer = SGD({.learning_rate = 0.05, .momentum = 0.9}),
                 .loss = "binary_crossentropy",
                 .steps_per_execution = 3,
                 .strategy = strategy});
  std::vector<float> ids = random_uniform({44, 6}, 1).to_vector();
  for (float& id : ids) id = std::floor(id * 9);
  FitOptions options{.batch_size = 11, .epochs = 2, .verbose = 0};
  options.model_dir = model_dir;
  const History history =
      model.fit(Array(ids, {44, 6}).astype(DType::UInt8), random_uniform({44, 1}, 2), options);
  Results results = model.get_weights();
  results.emplace_back(history["loss"]);
  return results;
}

/// Removed with all in it.
struct ScratchFolder {
  ScratchFolder() {
    if (mkdtemp(path.data()) == nullptr)
      throw Error(fmt::format("cannot make the folder {}: {}", path, std::strerror(errno)));
  }
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  std::string path = std::filesystem::temp_directory_path() / "lockstep-doctor-XXXXXX";
};

/// Runs the second epoch again, as if the job had died before its checkpoint.
Results resume_briefly(const Strategy& strategy, const std::string& model_dir) {
  if (strategy.is_chief()) {
    const std::vector<std::string> checkpoints = match_files(model_dir + "/checkpoints/*.ckpt");
    if (checkpoints.size() != 2)
      throw Error(fmt::format("two epochs left {} checkpoints", checkpoints.size()));
    std::filesystem::remove(checkpoints.back());
  }
  return train_briefly(strategy, model_dir);
}

/// Whole numbers under `limit`, as many as x has values. Both devices find the same.
Tensor indices_like(const Tensor& x, int limit) {
  return mod(reshape(floor_divide(arange(x.shape().elements()) * 7, 3), x.shape()), limit);
}

Tensor branch_and_repeat(const Tensor& x, const Tensor& kernel) {
  const auto goes_on = [](const std::vector<Tensor>& state) { return state[0] < 3; };
  const auto body = [&](const std::vector<Tensor>& state) {
    const Branch mix = [&] { return std::vector{tanh(matmul(state[1], mean(kernel, {0, 1})))}; };
    const Branch bend = [&] { return std::vector{sin(state[1])}; };
    return std::vector{state[0] + 1, cond(equal(state[0], 1), mix, bend)[0]};
  };
  return while_loop(goes_on, body, {zeros({}, DType::Int32), x}, 4)[1];
}

/// At sizes for which a GPU has fused kernels.
Trial attention_trial(DType dtype) {
  return op_trial([=](const Tensor& x, const Tensor& kernel) {
    const Tensor wide = matmul(reshape(x, {11, 120}), constant(random_normal({120, 64 * 32}, 3)));
    const Tensor queries = cast(reshape(wide / 11 + mean(kernel), {11, 64, 2, 16}), dtype);
    return cast(attention(queries, flip(queries, 3), flip(queries, 1), {.causal = true}),
                DType::Float32);
  });
}

std::vector<std::pair<std::string, Trial>> op_trials() {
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
      {"gather and scatter", op_trial([](T x, T k) {
         const Tensor places = indices_like(x, 4);
         return scatter_along_axis(x, places, take_along_axis(x, places), Scatter::Add) +
                take(reshape(k, {-1}), indices_like(x, 144)) +
                dynamic_update_slice(x, {0, max(places), 1, 0},
                                     dynamic_slice(x, {0, 1, max(places), 0}, {11, 2, 2, 4}));
       })},
      {"sorting and cumsum", op_trial([](T x, T) {
         return cumsum(sort(x, 1), 2) + sum(top_k(x, 2).values, {3}, true) + argsort(x, 2);
       })},
      {"while and cond", op_trial(branch_and_repeat)},
      {"attention", attention_trial(DType::Float32)},
  };
}

Tensor multiply_halves(const Tensor& x, const Tensor& kernel) {
  const Tensor halves = cast(kernel / 6, DType::BFloat16);
  return cast(matmul(tanh(conv2d(cast(x, DType::BFloat16), halves)), sum(halves, {0, 1})),
              DType::Float32);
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

/// Prints the verdict, and returns whether it is good.
bool passes(const std::string& name, double tolerance, const std::function<double()>& find_error) {
  std::string verdict;
  try {
    const double error = find_error();
    verdict =
        fmt::format("{} (relative error {:.1e})", error <= tolerance ? "ok" : "FAILED", error);
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    verdict = fmt::format("FAILED: {}", error.what());
  }
  std::cout << fmt::format("  {:22} {}\n", name, verdict) << std::flush;
  return verdict.starts_with("ok");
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
  const auto check = [&](const std::string& name, double tolerance,
                         const std::function<double()>& find_error) {
    failures += passes(name, tolerance, find_error) ? 0 : 1;
  };
  const auto compare = [&](const std::string& name, double tolerance, const Trial& trial) {
    check(name, tolerance, [&] { return largest_error(trial(strategy), trial(reference)); });
  };
  constexpr double kTolerance = 1e-4;
  // bfloat16 has 8 bits of precision, and a gradient goes through several roundings.
  constexpr double kHalfTolerance = 1.0 / 32;
  for (const auto& [name, trial] : op_trials()) compare(name, kTolerance, trial);
  compare("bfloat16 products", kHalfTolerance, op_trial(multiply_halves));
  compare("bfloat16 attention", kHalfTolerance, attention_trial(DType::BFloat16));

  const Results expected = train_briefly(reference);
  const ScratchFolder run;
  Results trained;
  check("a short training run", kTolerance,
        [&] { return largest_error(trained = train_briefly(strategy, run.path), expected); });
  if (!trained.empty())
    check("a bit-exact resume", 0,
          [&] { return largest_error(resume_briefly(strategy, run.path), trained); });
  for (const char* shard : {"optimizer", "weights"}) {
    if (strategy.replicas() == 1) break;
    chosen.strategy.shard = shard;
    check(fmt::format("sharded {}", shard), kTolerance,
          [&] { return largest_error(train_briefly(open_strategy(chosen)), expected); });
  }
  if (strategy.replicas() == 1) std::cout << "  Sharding is not checked: it needs two replicas.\n";
  if (failures > 0) throw Error(fmt::format("{} checks failed on {}", failures, strategy.device()));
  std::cout << "All checks passed.\n";
}

}  // namespace lockstep::cli
