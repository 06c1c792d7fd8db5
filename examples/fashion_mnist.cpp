// Trains a convnet on Fashion-MNIST and saves it as a Keras file.
//
//     fashion_mnist [OUTPUT.keras] [DATA_FOLDER]

#include <lockstep/lockstep.h>

#include <iostream>

namespace ls = lockstep;

ls::Data load(const std::string& prefix) {
  const ls::Array images =
      ls::load_idx(prefix + "-images-idx3-ubyte.gz").astype(ls::DType::Float32);
  auto* const pixels = images.data<float>();
  for (std::int64_t i = 0; i < images.size(); ++i) pixels[i] /= 255;
  return {images.reshape({-1, 28, 28, 1}), ls::load_idx(prefix + "-labels-idx1-ubyte.gz")};
}

int main(int argc, char** argv) try {
  const std::string output = argc > 1 ? argv[1] : "fashion_mnist.keras";
  const std::string folder = argc > 2 ? argv[2] : "/usr/share/datasets/fashion-mnist";
  ls::check_saveable(output);
  const ls::Data train = load(folder + "/train");
  const ls::Data test = load(folder + "/t10k");

  ls::Sequential model({
      ls::Input({28, 28, 1}),
      ls::Conv2D({.filters = 32, .kernel_size = 3, .activation = "relu"}),
      ls::MaxPooling2D(),
      ls::Conv2D({.filters = 64, .kernel_size = 3, .activation = "relu"}),
      ls::MaxPooling2D(),
      ls::Flatten(),
      ls::Dropout({.rate = 0.25}),
      ls::Dense({.units = 128, .activation = "relu"}),
      ls::Dense({.units = 10, .activation = "softmax"}),
  });
  model.summary();
  model.compile({.optimizer = ls::Adam({.learning_rate = 0.002}),
                 .loss = ls::SparseCategoricalCrossentropy(),
                 .metrics = {"accuracy"}});
  model.fit(train, {.batch_size = 128, .epochs = 5, .validation_data = test});

  std::cout << "Test accuracy: " << model.evaluate(test)["accuracy"] << '\n';
  model.save(output);
  std::cout << "Saved " << output << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
