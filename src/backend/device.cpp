#include "backend/device.h"

#include "core/fail.h"

namespace lockstep {

KernelTimes Device::kernel_times() const {
  fail("there is no profile: the strategy was made without the option `profile`");
}

std::unique_ptr<Feeds> Executable::stage_stack(const std::vector<Array>& stacks, int steps) {
  std::vector<Array> arrays;
  arrays.reserve(steps * stacks.size());
  for (int step = 0; step < steps; ++step) {
    for (const Array& stack : stacks) {
      const int64_t rows = stack.shape()[0] / steps;
      arrays.push_back(stack.rows(step * rows, (step + 1) * rows));
    }
  }
  return stage(std::move(arrays), steps);
}

std::unique_ptr<Feeds> Executable::stage(std::vector<Array> arrays, int steps) {
  auto feeds = std::make_unique<Feeds>();
  feeds->arrays = std::move(arrays);
  feeds->steps = steps;
  return feeds;
}

}  // namespace lockstep
