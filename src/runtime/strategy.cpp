#include <mutex>

#include "backend/cpu/cpu_device.h"
#include "backend/hosts.h"
#include "backend/pjrt/discovery.h"
#include "backend/pjrt/pjrt_device.h"
#include "backend/pjrt/topology_device.h"
#include "backend/reference/reference_device.h"
#include "core/fail.h"
#include "runtime/compiled_step.h"
#include "runtime/part_exchange.h"
#include "runtime/set_aside.h"

namespace lockstep {
namespace {

constexpr std::array kShardingNames = {"none", "optimizer", "weights"};
constexpr std::array kPrecisionNames = {"highest", "high", "medium"};

void check_strategy_options(const std::string& device, const StrategyOptions& options) {
  constexpr int kMost = 4096;
  require(options.threads >= 0 && options.threads <= kMost, "threads must be from 0 to {}, got {}",
          kMost, options.threads);
  require(options.replicas >= 0 && options.replicas <= kMost,
          "replicas must be from 0 to {}, got {}", kMost, options.replicas);
  require(options.shard == "auto" || contains(kShardingNames, options.shard),
          "shard must be auto, none, optimizer or weights, got \"{}\"", options.shard);
  require(options.timeout_seconds > 0, "the timeout must be positive, got {}",
          options.timeout_seconds);
  require(contains(kPrecisionNames, options.matmul_precision),
          "matmul_precision must be highest, high or medium, got \"{}\"", options.matmul_precision);
  require(!options.profile || device == "cpu", "only the device cpu can be profiled, not {}",
          device);
  require(options.tpu == "local",
          "cannot use the TPU \"{}\" from here: Lockstep does not drive a TPU over the network. "
          "Run this program on the TPU VM itself, "
          "where the TPU's name is \"local\"",
          options.tpu);
}

std::shared_ptr<Device> open_topology(const std::string& device, const StrategyOptions& options) {
  const pjrt::Topology topology(options.topology);
  require(device == topology.device(), "the topology {} needs the device {}, not {}",
          topology.name(), topology.device(), device);
  require(options.replicas == 0 || options.replicas == topology.replicas(),
          "the topology {} has {} replicas, not {}", topology.name(), topology.replicas(),
          options.replicas);
  return std::make_shared<pjrt::TopologyDevice>(topology);
}

std::shared_ptr<Device> open_device(const std::string& name, const StrategyOptions& options) {
  require(Strategy::is_device_name(name),
          "unknown device \"{}\"; the devices are cpu, reference, tpu, cuda, xla-cpu and pjrt:PATH",
          name);
  check_strategy_options(name, options);
  if (!options.topology.empty()) return open_topology(name, options);
  answer_other_hosts();
  // libtpu joins the hosts of a slice itself.
  const DeviceOptions settings{options.replicas, options.threads,
                               name == "tpu" ? nullptr : join_hosts(options.timeout_seconds),
                               options.timeout_seconds, options.profile};
  if (name == "cpu") return make_cpu_device(settings);
  if (name == "reference") return make_reference_device(settings);
  return make_pjrt_device(name, settings);
}

DeviceReport report_plugin(const std::string& device, bool has_hardware,
                           const std::string& hardware) {
  try {
    return {device, has_hardware, text("{}; plugin {}", hardware, pjrt::find_plugin(device))};
  } catch (const Error& error) {
    return {device, false, text("{}; {}", hardware, error.what())};
  }
}

}  // namespace

std::string to_string(Sharding sharding) { return kShardingNames[static_cast<size_t>(sharding)]; }

bool Strategy::is_device_name(const std::string& name) {
  return contains(std::array{"cpu", "reference", "tpu", "cuda", "xla-cpu"}, name) ||
         name.starts_with("pjrt:");
}

Strategy Strategy::on(const std::string& device, const StrategyOptions& options) {
  Strategy strategy;
  strategy.state_ = std::make_shared<State>();
  strategy.state_->device = open_device(device, options);
  State& state = *strategy.state_;
  state.options = options;
  state.precision = static_cast<MatmulPrecision>(
      std::ranges::find(kPrecisionNames, options.matmul_precision) - kPrecisionNames.begin());
  state.debugs_nans = options.debug_nans;
  state.only_compiles = !options.topology.empty();
  state.chooses_sharding = options.shard == "auto";
  // Not through `strategy`: a default one comes here with the lock of `state()` held.
  const ReplicaLayout layout = state.device->layout();
  if (!state.chooses_sharding && layout.total > 1) {
    state.sharding = static_cast<Sharding>(std::ranges::find(kShardingNames, options.shard) -
                                           kShardingNames.begin());
  }
  if (device != "tpu" && layout.hosts() > 1)
    state.processes_on_machine =
        std::max(join_hosts(options.timeout_seconds)->count_on_machine(), 1);
  if (!state.only_compiles) expect_sharding(strategy.state_);
  return strategy;
}

Strategy Strategy::for_topology(const std::string& topology, StrategyOptions options) {
  options.topology = topology;
  return on(pjrt::Topology(topology).device(), options);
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

Step Strategy::compile(StepFunction function, const FunctionOptions& options) const {
  return Step(std::make_shared<CompiledStep>(
      *this, std::move(function),
      StepOptions{.steps_per_execution = 1, .keep_dtypes = options.keep_dtypes}));
}

std::string Strategy::device() const { return state()->device->name(); }
int Strategy::replicas() const { return state()->device->layout().total; }
std::string Strategy::shard() const { return to_string(state()->sharding.load()); }
int Strategy::hosts() const { return state()->device->layout().hosts(); }
int Strategy::host_index() const { return state()->device->layout().host_index(); }

StrategyStatistics Strategy::statistics() const {
  return {state()->compilations, state()->executions, state()->variable_downloads};
}

std::vector<DeviceReport> list_devices() {
  const std::vector<std::string> chips = pjrt::find_tpu_chips();
  return {{"cpu", true, text("{} usable cores", cpu_core_count())},
          {"reference", true, "the plain interpreter"},
          report_plugin("tpu", !chips.empty(),
                        chips.empty() ? "no TPU on the PCI bus"
                                      : text("{} TPU {} chips", chips.size(), chips[0])),
          report_plugin("cuda", pjrt::has_nvidia_driver(),
                        pjrt::has_nvidia_driver() ? "an NVIDIA driver" : "no NVIDIA driver"),
          report_plugin("xla-cpu", true, "XLA on this CPU")};
}

}  // namespace lockstep
