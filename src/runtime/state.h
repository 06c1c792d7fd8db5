#pragma once

#include <atomic>

#include "backend/device.h"
#include "core/internals.h"
#include "lockstep/strategy.h"
#include "lockstep/variable.h"

// What the public handles refer to.
namespace lockstep {

class ShardedValue;

/// From the least to the most.
enum class Sharding : std::uint8_t { None, Optimizer, Weights };
/// As the option `shard` names it.
std::string to_string(Sharding sharding);

struct Strategy::State {
  std::shared_ptr<Device> device;
  /// As they were given.
  StrategyOptions options;
  MatmulPrecision precision = MatmulPrecision::Highest;
  /// If the strategy chooses, this is the least that a step takes: variables that one step has
  /// sharded stay so for the others.
  std::atomic<Sharding> sharding = Sharding::None;
  bool chooses_sharding = true;
  /// A smaller variable would save less than its collectives cost.
  int64_t least_sharded_elements = 1 << 13;
  int processes_on_machine = 1;
  bool only_compiles = false;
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

  /// The value is in at most one of these four. None means all zeros.
  Array on_host{};
  std::shared_ptr<Buffer> on_device{};
  /// Reads it from a file or draws it, each time that it is needed.
  std::function<Array()> on_disk{};
  /// A lazy tensor, which is computed when the value is first needed.
  Tensor initial_value{};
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
  Buffer* bring_to(const std::shared_ptr<Strategy::State>& strategy, bool in_parts);
  /// Null unless the replicas hold it in parts.
  const ShardedValue* sharded() const;
  void compute_initial_value();
  Array copy_to_host();
  /// Sets the value without a copy. Nothing else may write to the array, which has its shape.
  void take_over(const std::function<Array()>& make);
  /// Leaves the value to a function that always gives the same, until it is needed.
  void defer(std::function<Array()> load);
  void set_to_zero();
};

/// A variable of zeros, which takes no memory until it is used.
Variable zero_variable(const Type& type, std::string name);
/// A variable whose first value, if that is large, is computed only when it is needed.
Variable deferred_variable(const Tensor& initial_value, std::string name);

/// While one lives, the weights that this thread loads from a model's file stay in that file.
class LeaveWeightsInFile {
 public:
  explicit LeaveWeightsInFile(bool is_on) : was_on_(std::exchange(is_on_, is_on)) {}
  ~LeaveWeightsInFile() { is_on_ = was_on_; }
  LeaveWeightsInFile(const LeaveWeightsInFile&) = delete;
  LeaveWeightsInFile& operator=(const LeaveWeightsInFile&) = delete;

  static bool is_on() { return is_on_; }

 private:
  static inline thread_local bool is_on_ = false;
  bool was_on_;
};
/// Sets a variable from an array of a file that the user may later change.
void load_variable(const Variable& variable, const std::function<Array()>& load);

}  // namespace lockstep
