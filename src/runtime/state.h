#pragma once

#include <atomic>

#include "backend/device.h"
#include "lockstep/strategy.h"
#include "lockstep/variable.h"

// What the public handles refer to.
namespace lockstep {

struct Strategy::State {
  std::shared_ptr<Device> device;
  bool debugs_nans = false;
  std::atomic<int64_t> compilations = 0;
  std::atomic<int64_t> executions = 0;
  std::atomic<int64_t> variable_downloads = 0;
};

struct Variable::State {
  VariableOptions options;
  Type type;
  /// Whether it belongs to a metric, which `fit` sets to zero before each epoch.
  bool accumulates_metric = false;

  /// The value is in one of these two, never both. Neither means all zeros.
  Array on_host{};
  std::shared_ptr<Buffer> on_device{};
  std::weak_ptr<Strategy::State> holder{};
  /// The same value for code outside a step, if that has read it since it last changed.
  Tensor lazy_value{};
  /// The number of the step that was being traced when it was made.
  int64_t made_in_step = 0;
  /// Grows whenever the value may have changed.
  int64_t version = 0;
  /// Whether tensors may hold `on_host` too, so that a device must get a copy to write to.
  bool is_shared = false;

  /// Moves the value to the strategy's device, unless it is there.
  Buffer* bring_to(const std::shared_ptr<Strategy::State>& strategy);
  Array copy_to_host() const;
  /// Sets the value without a copy. Nothing else may write to the array, which has its shape.
  void take_over(const std::function<Array()>& make);
  void set_to_zero();
};

/// A variable of zeros, which takes no memory until it is used.
Variable zero_variable(const Type& type, std::string name);

}  // namespace lockstep
