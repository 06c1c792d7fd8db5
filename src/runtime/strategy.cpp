#include <mutex>

#include "backend/cpu/cpu_device.h"
#include "backend/reference/reference_device.h"
#include "core/fail.h"
#include "runtime/compiled_step.h"

namespace lockstep {
namespace {

std::shared_ptr<Device> open_device(const std::string& name, const StrategyOptions& options) {
  constexpr int kMostThreads = 4096;
  require(options.threads >= 0 && options.threads <= kMostThreads,
          "threads must be from 0 to {}, got {}", kMostThreads, options.threads);
  if (name == "cpu") return make_cpu_device(options.threads);
  if (name == "reference") return make_reference_device();
  fail("unknown device \"{}\"; the devices are cpu and reference", name);
}

}  // namespace

Strategy Strategy::on(const std::string& device, const StrategyOptions& options) {
  Strategy strategy;
  strategy.state_ = std::make_shared<State>();
  strategy.state_->device = open_device(device, options);
  return strategy;
}

// Default strategies share one device, whose threads end when the last of them does.
const std::shared_ptr<Strategy::State>& Strategy::state() const {
  static std::mutex mutex;
  static std::weak_ptr<State> shared;
  const std::scoped_lock lock(mutex);
  if (!state_) state_ = shared.lock();
  if (!state_) shared = state_ = on("cpu").state_;
  return state_;
}

Step Strategy::compile(StepFunction function) const {
  return Step(std::make_shared<CompiledStep>(*this, std::move(function),
                                             StepOptions{.steps_per_execution = 1}));
}

std::string Strategy::device() const { return state()->device->name(); }

StrategyStatistics Strategy::statistics() const {
  return {state()->compilations, state()->executions, state()->variable_downloads};
}

}  // namespace lockstep
