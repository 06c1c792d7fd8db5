#include "backend/cpu/cpu_device.h"

#include <deque>
#include <mutex>

#include "backend/cpu/lowering.h"
#include "backend/cpu/picked_feeds.h"
#include "backend/cpu/plan.h"
#include "backend/cpu/profiler.h"
#include "core/fail.h"

namespace lockstep {
namespace cpu {
namespace {

struct CpuBuffer : Buffer {
  CpuBuffer(std::vector<Array> stored, DType logical) : copies(std::move(stored)), dtype(logical) {}
  Array download() const override {
    return dtype == copies[0].dtype() ? copies[0].clone() : copies[0].astype(dtype);
  }

  /// One for each replica; for an output, the first's alone.
  std::vector<Array> copies;
  DType dtype;
};

/// What one replica's programs share. One runs at a time, so one arena serves them all.
struct Engine {
  explicit Engine(int threads) : pool(threads) {}

  Plan::Run start(const Plan& plan) {
    arena.reserve(plan.frame_size());
    pool.reserve_scratch(plan.thread_scratch());
    return plan.start(arena.data(), nullptr);
  }

  ThreadPool pool;
  WorkingMemory arena;
};

/// Processes that a launcher has not bound to cores share the machine's.
int default_threads(const Hosts* hosts) {
  const int cores = usable_cores();
  if (hosts == nullptr) return cores;
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()) /
                        std::max(hosts->count_on_machine(), 1),
                    1, cores);
}

struct Machine : SpareThreads {
  Machine(const DeviceOptions& options, const SlicingLimits& slicing_limits,
          LineSharing line_sharing)
      : replicas(std::max(options.replicas, 1), options.hosts, options.timeout_seconds),
        limits(slicing_limits),
        sharing(line_sharing) {
    const int threads =
        options.threads > 0 ? options.threads : default_threads(options.hosts.get());
    for (int i = 0; i < replicas.layout().local; ++i)
      engines.emplace_back(std::max(threads / replicas.layout().local, 1));
    if (options.profile) profiler = std::make_unique<Profiler>(engines.front().pool.threads());
  }

  bool share(int64_t count, const Task& task) override {
    // Another model may be in the middle of a step. A tiny one lets the threads fall asleep, and
    // waking them costs more than they save.
    const std::unique_lock lock(mutex, std::try_to_lock);
    ThreadPool& pool = engines.front().pool;
    if (!lock || pool.threads() == 1 || !pool.is_awake()) return false;
    pool.run(count, [&](int64_t number, float* /*scratch*/) { task(number); });
    return true;
  }

  std::mutex mutex;
  ReplicaGroup replicas;
  SlicingLimits limits;
  LineSharing sharing;
  std::deque<Engine> engines;
  /// Of the first replica.
  std::unique_ptr<Profiler> profiler;
};

class CpuExecutable : public Executable {
 public:
  CpuExecutable(const Program& program, std::shared_ptr<Machine> machine)
      : machine_(std::move(machine)),
        state_count_(program.state_count),
        first_output_(program.first_output()),
        stack_outputs_(program.stack_outputs),
        split_feeds_(program.split_feeds),
        output_types_(program.graph.types(program.outputs())) {
    std::vector<Plan::Update> updates;
    for (int i = 0; i < count_of(program.updated); ++i)
      updates.push_back({Program::kFirstUpdate + i, program.updated[i]});
    const int threads = machine_->engines.front().pool.threads();
    const Graph lowered = lower_for_cpu(program.graph, Program::kFirstUpdate, state_count_, threads,
                                        machine_->limits);
    Planning planning{threads};
    if (machine_->sharing == LineSharing::Slow) planning.slow_to_share = program.updated;
    // One for each replica, since a kernel may keep lists that it fills as it runs.
    while (plans_.size() < machine_->engines.size())
      plans_.emplace_back(lowered, updates, Program::kFirstUpdate, planning);
  }

  std::unique_ptr<Feeds> stage(std::vector<Array> arrays, int steps) override {
    for (Array& array : arrays) {
      if (array.dtype() != cpu_storage_of(array.dtype())) array = to_cpu_storage(array);
    }
    return Executable::stage(std::move(arrays), steps);
  }

  std::unique_ptr<Feeds> stage_picked(std::vector<Array> first, std::vector<PickedRows> later,
                                      int steps) override {
    auto feeds =
        std::make_unique<PickedFeeds>(std::move(first), std::move(later), steps, *machine_);
    feeds->make_room(batch_room_);
    return feeds;
  }

  Outcome run(std::span<Buffer* const> state, const Feeds& feeds,
              const std::function<void()>& /*meanwhile*/) override {
    const std::scoped_lock lock(machine_->mutex);
    Outcome outcome;
    for (const Type& type : output_types_) {
      const Shape shape = stack_outputs_ ? Shape{feeds.steps} + type.shape : type.shape;
      outcome.outputs.push_back(std::make_shared<CpuBuffer>(
          std::vector{Array::uninitialized(shape, cpu_storage_of(type.dtype))}, type.dtype));
    }
    machine_->replicas.run([&](const ReplicaGroup::Member& replica) {
      Outcome unused;
      run_replica(replica, state, feeds, replica.index == 0 ? outcome : unused);
    });
    return outcome;
  }

  int64_t scratch_bytes() const override {
    const int threads = machine_->engines.front().pool.threads();
    return (plans_[0].frame_size() + threads * plans_[0].thread_scratch()) * int64_t{sizeof(float)};
  }

 private:
  void run_replica(const ReplicaGroup::Member& replica, std::span<Buffer* const> state,
                   const Feeds& feeds, Outcome& outcome) {
    const FlushDenormals flush;
    Engine& engine = machine_->engines[replica.index];
    const Plan::Run plan = engine.start(plans_[replica.index]);
    const Frame frame{Workers(engine.pool), replica,
                      replica.index == 0 ? machine_->profiler.get() : nullptr};
    for (int i = 0; i < state_count_; ++i)
      plan.bind(i, static_cast<CpuBuffer*>(state[i])->copies[replica.index].bytes());
    const int count = count_of(split_feeds_);
    std::optional<BatchCopier> copier;
    if (const auto* picked = dynamic_cast<const PickedFeeds*>(&feeds))
      copier.emplace(*picked, batch_room_, engine.pool);
    for (; outcome.steps < feeds.steps; ++outcome.steps) {
      if (copier) copier->start_step(outcome.steps);
      for (int i = 0; i < count; ++i) {
        plan.bind(state_count_ + i,
                  copier ? copier->batch_of(i, outcome.steps)
                         : rows_for_replica(feeds.arrays[outcome.steps * count + i],
                                            split_feeds_[i], replica.index, count_of(plans_)));
      }
      if (frame.profiler != nullptr) frame.profiler->count_step();
      plan.run_head(frame);
      std::memcpy(&outcome.fault_code, plan.result(Program::kFaultCode), sizeof(int32_t));
      std::memcpy(&outcome.fault_value, plan.result(Program::kFaultValue), sizeof(float));
      if (outcome.fault_code != 0) break;
      plan.run_rest(frame);
      if (stack_outputs_ || outcome.steps + 1 == feeds.steps) collect_outputs(plan, outcome);
    }
  }

  void collect_outputs(const Plan::Run& plan, const Outcome& outcome) const {
    for (int i = 0; i < count_of(outcome.outputs); ++i) {
      const size_t bytes = output_types_[i].shape.elements() * sizeof(float);
      std::byte* const target = static_cast<CpuBuffer&>(*outcome.outputs[i]).copies[0].bytes();
      std::memcpy(target + (stack_outputs_ ? outcome.steps * bytes : 0),
                  plan.result(first_output_ + i), bytes);
    }
  }

  std::shared_ptr<Machine> machine_;
  std::deque<Plan> plans_;
  int state_count_, first_output_;
  bool stack_outputs_;
  std::vector<bool> split_feeds_;
  /// Kept from call to call, since fresh pages are slow.
  std::vector<Array> batch_room_;
  std::vector<Type> output_types_;
};

bool uses_bfloat16(const Graph& graph) {
  for (ValueId value = 0; value < graph.value_count(); ++value) {
    if (graph.type(value).dtype == DType::BFloat16) return true;
  }
  return false;
}

class CpuDevice : public Device {
 public:
  CpuDevice(const DeviceOptions& options, const SlicingLimits& limits, LineSharing sharing)
      : machine_(std::make_shared<Machine>(options, limits, sharing)) {}

  KernelTimes kernel_times() const override {
    const std::scoped_lock lock(machine_->mutex);
    return machine_->profiler ? machine_->profiler->times() : Device::kernel_times();
  }

  bool share(int64_t count, const Task& task) override { return machine_->share(count, task); }

  std::string name() const override { return "cpu"; }
  ReplicaLayout layout() const override { return machine_->replicas.layout(); }

  // The code between calls runs on one thread, and a large step has left it cold.
  ExecutionBudget budget() const override {
    return {.feed_bytes = 1 << 20, .flops = 1e10, .most_feed_bytes = 8 << 20, .most_steps = 1024};
  }

  std::shared_ptr<Buffer> upload(Array value) override {
    std::vector<Array> copies = {to_cpu_storage(value)};
    while (count_of(copies) < layout().local) copies.push_back(copies[0].clone());
    return std::make_shared<CpuBuffer>(std::move(copies), value.dtype());
  }

  std::unique_ptr<Executable> compile(const Program& program) override {
    if (uses_bfloat16(program.graph) && layout().first == 0 &&
        !mentioned_bfloat16_.exchange(true)) {
      warn("the cpu device computes bfloat16 in float32");
    }
    return std::make_unique<CpuExecutable>(program, machine_);
  }

 private:
  std::shared_ptr<Machine> machine_;
  std::atomic<bool> mentioned_bfloat16_ = false;
};

}  // namespace
}  // namespace cpu

int cpu_core_count() { return cpu::usable_cores(); }

std::shared_ptr<Device> make_cpu_device(const DeviceOptions& options,
                                        const cpu::SlicingLimits& limits,
                                        cpu::LineSharing sharing) {
  return std::make_shared<cpu::CpuDevice>(options, limits, sharing);
}

}  // namespace lockstep
