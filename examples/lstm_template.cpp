// A template to start from: a small LSTM on random data.
//
//     lstm_template [--model-dir DIR] [--use-tpu] [--tpu NAME]

#include <lockstep/lockstep.h>

#include <iostream>

namespace ls = lockstep;

int main(int argc, char** argv) try {
  std::string model_dir = "lstm_template";
  std::string device = "cpu";
  std::string tpu = "local";
  for (int i = 1; i < argc; ++i) {
    const std::string flag = argv[i];
    if (flag == "--model-dir" && i + 1 < argc) {
      model_dir = argv[++i];
    } else if (flag == "--use-tpu") {
      device = "tpu";
    } else if (flag == "--tpu" && i + 1 < argc) {
      tpu = argv[++i];
    } else {
      std::cerr << "usage: lstm_template [--model-dir DIR] [--use-tpu] [--tpu NAME]\n";
      return 2;
    }
  }
  const std::string output = model_dir + "/model.keras";
  ls::check_saveable(output);

  auto inputs = ls::Input({5, 3});
  auto encoded = ls::LSTM({.units = 10})(inputs);
  ls::Model model(inputs, ls::Dense({.units = 1, .activation = "sigmoid"})(encoded));
  model.compile({.optimizer = ls::RMSprop({.learning_rate = 0.05}),
                 .loss = ls::BinaryCrossentropy(),
                 .strategy = ls::Strategy::on(device, {.tpu = tpu})});

  // Put your data here. The targets are soft: any probability will do.
  auto x = ls::random_uniform({100, 5, 3}, 1, ls::DType::Float64);
  auto y = ls::random_uniform({100, 1}, 2, ls::DType::Float64);
  auto data = ls::Dataset::from_arrays(x, y)
                  .repeat()
                  .shuffle(32)
                  .batch(16, {.drop_remainder = true})
                  .prefetch();

  // If it is killed, the same command carries on from the last checkpoint.
  model.fit(data, {.epochs = 3, .steps_per_epoch = 10, .model_dir = model_dir});
  model.save(output);
  std::cout << "Saved " << output << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
