// What test_sharding.py runs, alone and under mpirun: `sharded_models DEVICE SHARD REPLICAS`. The
// chief prints the results of some seeded models, a line for each array.

#include <iostream>

#include "core/fail.h"
#include "support/random_model.h"

int main(int /*count*/, char** words) try {
  using namespace lockstep;
  for (int seed = 0; seed < 7; ++seed) {
    const Strategy strategy = finely_sharded(words[1], std::stoi(words[3]), words[2]);
    for (const Array& result : train_random_model(seed, strategy)) {
      if (strategy.is_chief()) std::cout << join(result.to_vector(), " ") << '\n';
    }
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
