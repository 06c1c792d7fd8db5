#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/logs.h"

namespace lockstep {

class CompiledStep;
using StepFunction = std::function<Logs(const Batch&)>;

/// A traced function, ready to run. It is traced and compiled once for each shape of batch, and
/// keeps the programs of the 128 shapes that it used last.
class Step {
 public:
  Logs operator()(const Element& batch) const;
  /// Runs a step for each batch, in as few calls to the device as their shapes allow: this is
  /// `steps_per_execution` for a loop of your own. Returns the logs of the last.
  Logs operator()(const std::vector<Element>& batches) const;

 private:
  friend struct Internals;
  friend class Strategy;
  explicit Step(std::shared_ptr<CompiledStep> compiled) : compiled_(std::move(compiled)) {}

  std::shared_ptr<CompiledStep> compiled_;
};

struct FunctionOptions {
  /// Whether the batch's arrays arrive in their own dtypes. Otherwise floats arrive as float32 and
  /// integers as int32, as they do in a model.
  bool keep_dtypes = false;
};

struct StrategyOptions {
  /// In this process. 0 means every core of a TPU, every GPU, and on a CPU one replica with all
  /// threads.
  int replicas = 0;
  /// CPU threads in this process. 0 means every core that it may use.
  int threads = 0;
  /// The longest that a host waits for the others.
  double timeout_seconds = 300;
  /// The TPU's name. A program runs on the TPU VM itself, so only "local" is accepted.
  std::string tpu = "local";
  /// Such as "v5e:4x4" or "h100:8": compile for those chips without having them. Nothing can then
  /// run.
  std::string topology{};
  /// Times every kernel, for `Strategy::profile`. Only on the device "cpu".
  bool profile = false;
  /// Makes a step whose results would hold a NaN fail, and name the op and layer that made it. Each
  /// step then takes several times as long.
  bool debug_nans = false;
  /// What the replicas divide among themselves, to save memory: "none", the state of the
  /// "optimizer", or the "weights" too. "auto" takes the least of those that fits.
  std::string shard = "auto";
  /// How exact products and convolutions of float32 must be. "high" and "medium" let a GPU use
  /// TF32, and a TPU three passes of bfloat16 or one. A CPU always gives the "highest".
  std::string matmul_precision = "highest";
};

/// Where the time of all steps so far went, on the first replica.
struct Profile {
  /// Tables of time and GFLOP/s, by layer and by kernel.
  std::string report;
  /// JSON that Perfetto opens. Of a long run, it holds the start.
  std::string trace;
};

/// What a strategy has done so far.
struct StrategyStatistics {
  std::int64_t compilations = 0;
  /// Calls to the device.
  std::int64_t executions = 0;
  /// Times that a variable's value was copied to the host.
  std::int64_t variable_downloads = 0;
};

/// Where steps run. It changes their speed, never their meaning.
class Strategy {
 public:
  struct State;

  /// The CPU, with its default settings.
  Strategy() = default;
  /// `device` is "cpu", "tpu", "cuda", "xla-cpu", "pjrt:PATH" for any PJRT plugin, or "reference"
  /// for the slow, plain interpreter. Throws if it is not there. Under `mpirun` or `srun`, the
  /// processes form one job, and each must run the same steps.
  static Strategy on(const std::string& device, const StrategyOptions& options = {});
  /// For chips that need not be there, such as "v5e:4x4" or "h100:8". It serves `Model::explain`.
  static Strategy for_topology(const std::string& topology, StrategyOptions options = {});
  static bool is_device_name(const std::string& name);

  Step compile(StepFunction function, const FunctionOptions& options = {}) const;

  std::string device() const;
  /// Over all hosts.
  int replicas() const;
  /// "none", "optimizer" or "weights". Under "auto", the most that any step has needed so far.
  std::string shard() const;
  int hosts() const;
  int host_index() const;
  /// Whether this is the one host that writes files and prints progress.
  bool is_chief() const { return host_index() == 0; }
  StrategyStatistics statistics() const;
  Profile profile() const;

 private:
  friend struct Internals;
  const std::shared_ptr<State>& state() const;

  mutable std::shared_ptr<State> state_;
};

struct DeviceReport {
  std::string name;
  bool usable = false;
  /// The hardware and the plugin that were found, or what is missing.
  std::string details;
};

/// Looks for each kind of device, without starting any.
std::vector<DeviceReport> list_devices();

}  // namespace lockstep
