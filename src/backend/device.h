#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/profile.h"
#include "core/rows.h"
#include "graph/graph.h"

namespace lockstep {

/// How exact an accelerator's products of float32 must be.
enum class MatmulPrecision : std::uint8_t { Highest, High, Medium };

/// One step, as each replica runs it.
///
/// Parameters: the state, then the feeds. Results: a fault code and a value that goes with it,
/// the new values of the state that changes, then the outputs. A step whose fault code is not 0
/// changes no state, and ends the run.
struct Program {
  static constexpr int kFaultCode = 0;
  static constexpr int kFaultValue = 1;
  static constexpr int kFirstUpdate = 2;

  Graph graph;
  int state_count = 0;
  /// For each new value, the parameter that it replaces.
  std::vector<int> updated;
  /// For each of the state, whether a replica holds only its part of it. May be empty if none does.
  std::vector<bool> sharded;
  /// For each feed, whether a replica gets its own rows of it, rather than all of it.
  std::vector<bool> split_feeds;
  /// The most steps that one run may take.
  int most_steps = 1;
  /// Whether outputs come from every step, stacked, or from the last alone.
  bool stack_outputs = false;
  MatmulPrecision precision = MatmulPrecision::Highest;

  int first_output() const { return kFirstUpdate + count_of(updated); }
  int feed_count() const { return count_of(graph.parameters) - state_count; }
  std::vector<ValueId> outputs() const {
    return {graph.results.begin() + first_output(), graph.results.end()};
  }
};

/// A value on a device, equal on every replica; or the parts of one.
class Buffer {
 public:
  virtual ~Buffer() = default;
  /// A copy on the host.
  virtual Array download() const = 0;
  /// Of one of this process's replicas, if they hold parts.
  virtual Array download_part(int replica) const;
};

/// The feeds of some steps, step after step. Each array holds the rows of this process's replicas.
struct Feeds {
  virtual ~Feeds() = default;

  std::vector<Array> arrays;
  int steps = 0;
};

struct Outcome {
  /// The steps that completed.
  int steps = 0;
  int fault_code = 0;
  float fault_value = 0;
  /// Stacked outputs may have more rows than there were steps.
  std::vector<std::shared_ptr<Buffer>> outputs;
};

class Executable {
 public:
  virtual ~Executable() = default;

  /// Starts to bring feeds to where `run` needs them.
  virtual std::unique_ptr<Feeds> stage(std::vector<Array> arrays, int steps);

  /// As `stage`, for one array a feed, which holds the rows of all steps.
  virtual std::unique_ptr<Feeds> stage_stack(const std::vector<Array>& stacks, int steps);

  /// Runs the steps and updates `state` in place. A device that works apart from the host calls
  /// `meanwhile` before it waits.
  virtual Outcome run(std::span<Buffer* const> state, const Feeds& feeds,
                      const std::function<void()>& meanwhile) = 0;

  /// The working memory of one replica, beside state and feeds.
  virtual int64_t scratch_bytes() const = 0;
  /// The bytes of it that each layer has made, when the most is in use. Empty if that is unknown.
  virtual std::map<std::string, int64_t> scratch_by_layer() const { return {}; }
};

/// How much one call to a device should carry, when the user leaves that to us.
struct ExecutionBudget {
  double feed_bytes = 1 << 19;
  double flops = 2e9;
  /// Large batches may pass `feed_bytes` up to this, so that a few still share a call.
  double most_feed_bytes = 0;
  double most_steps = 256;
  /// Whether integers of one or two bytes travel as they are, and are widened on the device.
  bool narrow_feeds = false;

  static ExecutionBudget for_accelerators() {
    return {.feed_bytes = 16 << 20, .flops = 2e12, .narrow_feeds = true};
  }
};

/// How well a replica's threads share a step, on paper.
struct Parallelism {
  int threads = 1;
  /// On one thread.
  double work_seconds = 0;
  /// On all of them: the longest path through the plan.
  double path_seconds = 0;
  /// A line for each kernel.
  std::string kernels{};
};

class Hosts;

struct DeviceOptions {
  /// In this process; 0 lets the device choose.
  int replicas = 0;
  int threads = 0;
  /// Null for a job of one process.
  std::shared_ptr<Hosts> hosts{};
  double timeout_seconds = 0;
  bool profile = false;
};

/// Compiles programs and holds their values. It knows no layer.
class Device {
 public:
  virtual ~Device() = default;
  virtual std::string name() const = 0;
  virtual ReplicaLayout layout() const = 0;
  virtual ExecutionBudget budget() const { return {}; }
  /// What one replica may use, the same on every host. 0 if that is unknown.
  virtual int64_t memory_bytes() const { return 0; }
  /// The working memory of one replica, roughly and without compiling.
  virtual int64_t estimate_scratch_bytes(const Program& program) const;
  /// Throws unless the device was opened to profile.
  virtual KernelTimes kernel_times() const;
  /// Nothing, unless the device plans its own kernels.
  virtual std::optional<Parallelism> parallelism(const Program& /*program*/) const {
    return std::nullopt;
  }
  /// Gives back the working memory that it keeps between calls.
  virtual void free_scratch() {}
  /// May keep the memory of `value`, and later write to it.
  virtual std::shared_ptr<Buffer> upload(Array value) = 0;
  /// As `upload`, with a value of its own for each of this process's replicas.
  virtual std::shared_ptr<Buffer> upload_parts(std::vector<Array> parts);
  virtual std::unique_ptr<Executable> compile(const Program& program) = 0;
};

}  // namespace lockstep
