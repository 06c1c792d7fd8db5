#include "backend/device.h"

#include "core/fail.h"
#include "graph/cost.h"
#include "graph/passes/passes.h"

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

Array Buffer::download_part(int /*replica*/) const { fail("this value is not held in parts"); }

int64_t Device::estimate_scratch_bytes(const Program& program) const {
  return estimate_working_bytes(decompose_all(program.graph));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the devices that override it keep the parts.
std::shared_ptr<Buffer> Device::upload_parts(std::vector<Array> /*parts*/) {
  fail("the device {} cannot hold values", name());
}

}  // namespace lockstep
