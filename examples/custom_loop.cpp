// A training loop of your own. It never mentions replicas, scopes or loss scaling, and if it is
// killed, the same command carries on.
//
//     custom_loop [DEVICE [REPLICAS [MODEL_DIR]]]

#include <lockstep/lockstep.h>

#include <iostream>

namespace ls = lockstep;

int main(int argc, char** argv) try {
  const auto strategy =
      ls::Strategy::on(argc > 1 ? argv[1] : "cpu", {.replicas = argc > 2 ? std::stoi(argv[2]) : 0});
  const std::string model_dir = argc > 3 ? argv[3] : "custom_loop";

  // The label says whether a point lies inside a circle.
  const ls::Array x = ls::random_normal({1003, 2}, 1);
  std::vector<int> inside;
  for (const float* point = x.data<float>(); point != x.data<float>() + x.size(); point += 2) {
    inside.push_back(point[0] * point[0] + point[1] * point[1] < 1.4 ? 1 : 0);
  }
  const auto data = ls::Dataset::from_arrays(x, ls::Array(inside)).shuffle(1003).batch(32);

  const ls::Sequential model(
      {ls::Input({2}),
       ls::Dense({.units = 16, .activation = "gelu", .kernel_regularizer = ls::L2(1e-4)}),
       ls::Dropout({.rate = 0.05}), ls::Dense({.units = 2})});
  const ls::SparseCategoricalCrossentropy loss_fn({.from_logits = true});
  const ls::Adam optimizer({.learning_rate = 0.03});
  const ls::SparseCategoricalAccuracy accuracy;
  const ls::Mean mean_loss;

  const ls::Step step = strategy.compile([&](const ls::Batch& batch) {
    const ls::Tensor logits = model(batch.x, {.training = true});
    const ls::Tensor loss = loss_fn(batch.y, logits) + model.regularization_loss();
    optimizer.apply(ls::gradients(loss, model.trainable_variables()));
    mean_loss.update_state(loss);
    accuracy.update_state(batch.y, logits);
    return ls::Logs{{"loss", mean_loss.result()}, {"accuracy", accuracy.result()}};
  });

  ls::Logs logs;
  ls::Checkpointer checkpoints(model_dir, strategy, [&](ls::Checkpoint& checkpoint) {
    checkpoint.keep("step", step);  // weights, optimizer, metrics and random streams
    checkpoint.keep("data", data);
    checkpoint.keep("logs", logs);
  });
  std::int64_t done = checkpoints.restore().value_or(0);

  constexpr int kStepsPerExecution = 8;
  for (std::int64_t epoch = done / data.size(); epoch < 5; ++epoch) {
    ls::Dataset::Iterator batches = data.iterate(epoch);
    const bool is_resuming = batches.skip(done % data.size()) > 0;
    if (!is_resuming) {
      mean_loss.reset_state();
      accuracy.reset_state();
    }
    for (auto some = batches.take(kStepsPerExecution); !some.empty();
         some = batches.take(kStepsPerExecution)) {
      logs = step(some);
      done += std::ssize(some);
      checkpoints.stop_if_interrupted(done);
    }
    checkpoints.save(done);
    if (strategy.is_chief())
      std::cout << "Epoch " << epoch + 1 << ": accuracy " << logs["accuracy"] << '\n';
  }
  checkpoints.wait();
  if (strategy.is_chief()) std::cout << "Result: " << logs["loss"] << '\n';
} catch (const ls::Interrupted& interruption) {
  return 128 + interruption.signal();
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
