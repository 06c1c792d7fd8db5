#include "backend/device.h"

namespace lockstep {

std::unique_ptr<Feeds> Executable::stage(std::vector<Array> arrays, int steps) {
  auto feeds = std::make_unique<Feeds>();
  feeds->arrays = std::move(arrays);
  feeds->steps = steps;
  return feeds;
}

}  // namespace lockstep
