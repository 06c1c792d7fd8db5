#pragma once

#include "runtime/state.h"
#include "support/chooser.h"

namespace lockstep {

/// A strategy that shards even the smallest variables.
inline Strategy finely_sharded(const std::string& device, int replicas, const std::string& shard) {
  Strategy strategy = Strategy::on(device, {.replicas = replicas, .shard = shard});
  state_of(strategy)->least_sharded_elements = 2;
  return strategy;
}

/// Each row must pick out its own target among those of the batch.
inline Tensor contrastive(const Tensor& targets, const Tensor& outputs) {
  return -sum(log_softmax(matmul(outputs, transpose(targets))) *
                  one_hot(arange(outputs.dim(0)), outputs.dim(0)),
              {1});
}

/// Large epsilons keep rounding errors in a gradient of zero from becoming whole steps.
inline Optimizer random_optimizer(int seed) {
  return std::vector<Optimizer>{
      SGD({.learning_rate = 0.02, .global_clipnorm = 1}),
      SGD({.learning_rate = 0.02, .momentum = 0.9, .weight_decay = 0.1, .clipnorm = 0.5}),
      Adam({.learning_rate = 0.01, .epsilon = 0.01, .amsgrad = true, .global_clipnorm = 1}),
      Adafactor({.learning_rate = 0.02, .epsilon_1 = 0.01}),
      RMSprop(
          {.epsilon = 0.01, .clipvalue = 0.3, .use_ema = true, .gradient_accumulation_steps = 2}),
      Lamb({.epsilon = 0.1}),
      Adagrad({.learning_rate = 0.02})}[seed % 7];
}

/// The weights, the logs and the predictions of a seeded model after two epochs.
inline std::vector<Array> train_random_model(int seed, const Strategy& strategy) {
  set_random_seed(seed);
  Chooser choose(seed);
  const Shape example = choose.among<Shape>({{5}, {4, 3}, {5, 4, 2}});
  Sequential model({Input(example)});
  if (example.rank() == 3)
    model.add(Conv2D(
        {.filters = 3, .kernel_size = 2, .strides = choose.between(1, 2), .activation = "tanh"}));
  if (example.rank() == 3) model.add(MaxPooling2D({.padding = "same"}));
  if (example.rank() == 2)
    model.add(LSTM({.units = 3,
                    .activation = choose.flip() ? "tanh" : "softsign",
                    .return_sequences = choose.flip()}));
  for (int count = choose.between(1, 3); count > 0; --count) {
    model.add(choose.among<Layer>(
        {Dense({.units = 4, .activation = "tanh", .activity_regularizer = "l2"}),
         BatchNormalization({.epsilon = 0.1}), Dropout({.rate = 0.3})}));
  }
  model.add(Flatten());
  model.add(Dense({.units = 3}));
  model.compile({.optimizer = random_optimizer(seed),
                 .loss = seed % 2 == 0 ? Loss(contrastive) : Loss("mse"),
                 .metrics = {"mae"},
                 .strategy = strategy});
  const int64_t rows = choose.between(2, 20);
  const Data data(choose.normal(Shape{rows} + example), choose.normal({rows, 3}),
                  random_uniform({rows}, seed));
  const History history =
      model.fit(data, {.batch_size = choose.between(2, 12), .epochs = 2, .verbose = 0});
  std::vector<Array> results = model.get_weights();
  append(results,
         std::array<Array, 3>{Array(history["loss"]), Array(history["mae"]), model.predict(data)});
  return results;
}

}  // namespace lockstep
