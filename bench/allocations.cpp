// Prints the calls to malloc of one training step, and of one call to the device:
//
//     bench_allocations MODEL DATA.npz BATCH

#include <atomic>
#include <iostream>

#include "lockstep/lockstep.h"

namespace {

std::atomic<long> allocations = 0;

}  // namespace

// NOLINTBEGIN: these are glibc's own names.
extern "C" void* __libc_malloc(std::size_t size);
extern "C" void* malloc(std::size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}
// NOLINTEND

int main(int argc, char** argv) try {
  namespace ls = lockstep;
  if (argc != 4) return 2;
  ls::Model model = ls::load_model(argv[1]);
  const ls::Arrays data = ls::load_npz(argv[2]);
  const std::int64_t batch = std::stoi(argv[3]);
  // Whole runs, so that reading the batches counts too.
  const auto count = [&](int steps, int steps_per_execution) {
    ls::CompileOptions options = model.compile_options();
    options.steps_per_execution = steps_per_execution;
    model.compile(options);
    const ls::Data rows(data.at("x").rows(0, steps * batch), data.at("y").rows(0, steps * batch));
    long before = 0;
    for (int round = 0; round < 2; ++round) {
      before = allocations;
      model.fit(rows, {.batch_size = batch, .verbose = 0});
    }
    return static_cast<double>(allocations - before);
  };
  std::cout << (count(4, 4) - count(2, 2)) / 2 << ' ' << count(4, 2) - count(2, 2) << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
