// consumer DEVICE OUTPUT: learns to double a number, and prints what it makes of 3.

#include <lockstep/lockstep.h>

#include <iostream>

namespace ls = lockstep;

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  ls::Sequential model({ls::Input({1}), ls::Dense({.units = 1})});
  model.compile({.optimizer = ls::SGD({.learning_rate = 0.2}),
                 .loss = "mse",
                 .strategy = ls::Strategy::on(argv[1])});
  const ls::Array x(std::vector<float>{-1, 0, 1}, {3, 1});
  const ls::Array y(std::vector<float>{-2, 0, 2}, {3, 1});
  model.fit(x, y, {.epochs = 50, .verbose = 0});
  model.save(argv[2]);
  std::cout << ls::load_model(argv[2]).predict(ls::Array::full({1, 1}, 3))[0].item() << '\n';
} catch (const ls::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
