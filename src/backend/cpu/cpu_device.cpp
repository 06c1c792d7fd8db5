#include "backend/cpu/cpu_device.h"

#include <deque>

#include "backend/cpu/calls.h"
#include "backend/cpu/estimate.h"
#include "backend/cpu/lowering.h"
#include "backend/cpu/plan.h"
#include "backend/cpu/profiler.h"
#include "backend/cpu/threads/machine.h"
#include "core/fail.h"
#include "graph/cost.h"

namespace lockstep {
namespace cpu {
namespace {

/// Runs `allocate`. If memory runs out, the error gives what `need` says.
template <class Allocate, class Need>
auto allocating(const Allocate& allocate, const Need& need) {
  try {
    return allocate();
  } catch (const Error& error) {
    fail("{}: {}", need(), error.what());
  }
}

double in_mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

/// Processes that a launcher has not bound to cores share the machine's.
int default_threads(const Hosts* hosts) {
  const int cores = usable_cores();
  if (hosts == nullptr) return cores;
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()) /
                        std::max(hosts->count_on_machine(), 1),
                    1, cores);
}

/// The threads of this process. Each replica has a stretch of them, which its own thread leads.
struct ThreadLayout {
  explicit ThreadLayout(const DeviceOptions& options)
      : replicas(std::max(options.replicas, 1)),
        each(std::max(
            (options.threads > 0 ? options.threads : default_threads(options.hosts.get())) /
                replicas,
            1)),
        places(place_threads(replicas * each, allowed_processors())) {}

  std::span<const Processors> places_of(int replica) const {
    return places.empty() ? std::span(places)
                          : std::span(places).subspan(size_t{1} * replica * each, each);
  }
  std::vector<Processors> leaders() const {
    std::vector<Processors> firsts;
    for (size_t i = 0; i < places.size(); i += each) firsts.push_back(places[i]);
    return firsts;
  }

  int replicas, each;
  std::vector<Processors> places;
};

/// What a device's programs share.
struct Machine {
  Machine(const DeviceOptions& options, const ThreadLayout& layout,
          const SlicingLimits& slicing_limits)
      : replicas(layout.replicas, options.hosts, options.timeout_seconds, layout.leaders()),
        // Replicas must meet in their collectives in one order, and a profile has one clock.
        calls(layout.replicas, replicas.layout().total > 1 || options.profile),
        limits(slicing_limits),
        threads(layout.each) {
    for (int i = 0; i < layout.replicas; ++i) pools.emplace_back(threads, layout.places_of(i));
    if (options.profile) profiler = std::make_unique<Profiler>(threads);
  }

  Graph lower(const Program& program) const {
    return lower_for_cpu(program.graph, Program::kFirstUpdate, program.state_count, limits);
  }

  ReplicaGroup replicas;
  Calls calls;
  SlicingLimits limits;
  /// Of each replica.
  int threads;
  std::deque<ThreadPool> pools;
  /// Of the first replica.
  std::unique_ptr<Profiler> profiler;
};

/// For each variable, whether the program leaves it as it is.
std::vector<bool> frozen_state(const Program& program) {
  std::vector<bool> frozen(program.state_count, true);
  for (const int parameter : program.updated) frozen[parameter] = false;
  return frozen;
}

Plan plan_of(const Program& program, const Graph& lowered, int threads) {
  constexpr int64_t kMostPackedBytes = 256 << 20;
  std::vector<Plan::Update> updates;
  for (int i = 0; i < count_of(program.updated); ++i)
    updates.push_back({Program::kFirstUpdate + i, program.updated[i]});
  return {lowered, updates, Program::kFirstUpdate,
          Planning{.threads = threads,
                   .frozen = frozen_state(program),
                   .room_for_frozen = kMostPackedBytes / int64_t{sizeof(float)}}};
}

/// It has one array for each feed, which holds the rows of all steps.
struct StackedFeeds : Feeds {};

class CpuExecutable : public Executable {
 public:
  CpuExecutable(const Program& program, std::shared_ptr<Machine> machine)
      : machine_(std::move(machine)),
        state_count_(program.state_count),
        first_output_(program.first_output()),
        stack_outputs_(program.stack_outputs),
        split_feeds_(program.split_feeds),
        frozen_(frozen_state(program)),
        output_types_(program.graph.types(program.outputs())) {
    const Graph lowered = machine_->lower(program);
    // One for each replica, since a kernel may keep lists that it fills as it runs.
    while (plans_.size() < machine_->pools.size())
      plans_.push_back(plan_of(program, lowered, machine_->threads));
  }

  // Cutting the stacks would allocate for every step.
  std::unique_ptr<Feeds> stage_stack(const std::vector<Array>& stacks, int steps) override {
    if (plans_.size() > 1) return Executable::stage_stack(stacks, steps);
    auto feeds = std::make_unique<StackedFeeds>();
    feeds->arrays = stacks;
    feeds->steps = steps;
    return feeds;
  }

  Outcome run(std::span<Buffer* const> state, const Feeds& feeds,
              const std::function<void()>& /*meanwhile*/) override {
    Calls::Call call(machine_->calls, state);
    for (int replica = 0; replica < count_of(plans_); ++replica) reserve(call.memory_of(replica));
    for (int i = 0; i < state_count_; ++i) {
      if (!frozen_[i]) static_cast<CpuBuffer*>(state[i])->version = new_version();
    }
    Outcome outcome;
    for (const Type& type : output_types_) {
      const Shape shape = stack_outputs_ ? Shape{feeds.steps} + type.shape : type.shape;
      const Array output =
          allocating([&] { return Array::uninitialized(shape, type.dtype); },
                     [&] { return text("the step gives a result of {} {}", type.dtype, shape); });
      outcome.outputs.push_back(std::make_shared<CpuBuffer>(std::vector{output}));
    }
    machine_->replicas.run([&](const ReplicaGroup::Member& replica) {
      Outcome unused;
      run_replica(replica, call.memory_of(replica.index), state, feeds,
                  replica.index == 0 ? outcome : unused);
    });
    return outcome;
  }

  int64_t scratch_bytes() const override {
    return (memory_size() + plans_[0].prepared_size()) * int64_t{sizeof(float)};
  }

  std::map<std::string, int64_t> scratch_by_layer() const override {
    std::map<std::string, int64_t> bytes = plans_[0].sizes_by_layer();
    for (auto& [layer, size] : bytes) size *= sizeof(float);
    return bytes;
  }

 private:
  /// Whole pages, so that no core prefetches from the scratch of another.
  static int64_t in_pages(int64_t floats) { return round_up(floats, 4096 / sizeof(float)); }
  int64_t scratch_step() const { return in_pages(plans_[0].thread_scratch()); }
  int64_t first_scratch() const { return in_pages(plans_[0].frame_size()); }
  /// The plan's frame, and then the scratch of each thread.
  int64_t memory_size() const { return first_scratch() + machine_->threads * scratch_step(); }

  void reserve(Calls::ReplicaMemory& memory) const {
    const auto allocate = [&] {
      memory.working.reserve(memory_size());
      if (plans_[0].prepared_size() == 0) return;
      if (!memory.packed_versions.empty() && memory.packed_versions[0] != version_)
        memory.packed_versions.clear();
      memory.packed.reserve(plans_[0].prepared_size());
      memory.packed_versions.resize(1 + state_count_);
    };
    allocating(allocate, [&] {
      return text(
          "the step needs {:.1f} MiB of working memory for each replica, and its "
          "largest value is {}; a smaller batch may fit",
          in_mebibytes(scratch_bytes()), plans_[0].largest_value());
    });
  }

  /// Notes the versions that this call packs, and says whether they were noted already.
  bool is_packed_already(std::vector<uint64_t>& versions, std::span<Buffer* const> state) const {
    bool is_same = std::exchange(versions[0], version_) == version_;
    for (int i = 0; i < state_count_; ++i) {
      const uint64_t version = frozen_[i] ? static_cast<CpuBuffer*>(state[i])->version : 0;
      if (std::exchange(versions[1 + i], version) != version) is_same = false;
    }
    return is_same;
  }

  void run_replica(const ReplicaGroup::Member& replica, Calls::ReplicaMemory& own,
                   std::span<Buffer* const> state, const Feeds& feeds, Outcome& outcome) {
    const FlushDenormals flush;
    float* const memory = own.working.data();
    const Plan::Run plan = plans_[replica.index].start(memory, own.packed.data());
    const Frame frame{
        Workers(machine_->pools[replica.index], memory + first_scratch(), scratch_step()), replica,
        replica.index == 0 ? machine_->profiler.get() : nullptr};
    for (int i = 0; i < state_count_; ++i)
      plan.bind(i, static_cast<CpuBuffer*>(state[i])->copies[replica.index].bytes());
    if (plans_[0].prepared_size() > 0 && !is_packed_already(own.packed_versions, state))
      plan.prepare(frame);
    const int count = count_of(split_feeds_);
    const bool is_stacked = dynamic_cast<const StackedFeeds*>(&feeds) != nullptr;
    for (; outcome.steps < feeds.steps; ++outcome.steps) {
      for (int i = 0; i < count; ++i) {
        const Array& feed = feeds.arrays[is_stacked ? i : outcome.steps * count + i];
        plan.bind(state_count_ + i,
                  is_stacked
                      ? feed.bytes() + feed.byte_size() / feeds.steps * outcome.steps
                      : rows_for_replica(feed, split_feeds_[i], replica.index, count_of(plans_)));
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
      const size_t bytes = byte_size(output_types_[i]);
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
  std::vector<bool> frozen_;
  uint64_t version_ = new_version();
  std::vector<Type> output_types_;
};

class CpuDevice : public Device {
 public:
  CpuDevice(const DeviceOptions& options, const SlicingLimits& limits)
      : machine_(std::make_shared<Machine>(options, ThreadLayout(options), limits)),
        memory_bytes_(machine_->replicas.least_of_hosts(
            usable_memory() / (options.hosts ? std::max(options.hosts->count_on_machine(), 1) : 1) /
            machine_->replicas.layout().local)) {}

  // The rest is for the system, the data and a checkpoint's copy of the variables.
  int64_t memory_bytes() const override { return memory_bytes_ / 4 * 3; }
  int64_t estimate_scratch_bytes(const Program& program) const override {
    return estimate_working_bytes(program.graph);
  }

  KernelTimes kernel_times() const override {
    const Calls::Call between_steps(machine_->calls, {});
    return machine_->profiler ? machine_->profiler->times() : Device::kernel_times();
  }

  std::optional<Parallelism> parallelism(const Program& program) const override {
    const Graph lowered = machine_->lower(program);
    return estimate_parallelism(plan_of(program, lowered, 1),
                                plan_of(program, lowered, machine_->threads));
  }

  void free_scratch() override { machine_->calls.free_spare_memory(); }

  std::string name() const override { return "cpu"; }
  ReplicaLayout layout() const override { return machine_->replicas.layout(); }

  // The code between calls runs on one thread, and a large step has left it cold.
  ExecutionBudget budget() const override {
    return {.feed_bytes = 1 << 20, .flops = 1e10, .most_feed_bytes = 8 << 20, .most_steps = 1024};
  }

  std::shared_ptr<Buffer> upload(Array value) override {
    std::vector<Array> copies;
    allocating(
        [&] {
          copies.push_back(value);
          while (count_of(copies) < layout().local) copies.push_back(copies[0].clone());
        },
        [&] {
          return text("each of {} replicas needs a variable of {} {}", layout().local,
                      value.dtype(), value.shape());
        });
    return std::make_shared<CpuBuffer>(std::move(copies));
  }

  std::shared_ptr<Buffer> upload_parts(std::vector<Array> parts) override {
    return std::make_shared<CpuBuffer>(std::move(parts));
  }

  std::unique_ptr<Executable> compile(const Program& program) override {
    try {
      return std::make_unique<CpuExecutable>(program, machine_);
    } catch (const std::bad_alloc&) {
      fail("out of memory while planning the kernels of a step of {} ops",
           program.graph.nodes().size());
    }
  }

 private:
  std::shared_ptr<Machine> machine_;
  int64_t memory_bytes_;
};

}  // namespace
}  // namespace cpu

int cpu_core_count() { return cpu::usable_cores(); }

std::shared_ptr<Device> make_cpu_device(const DeviceOptions& options,
                                        const cpu::SlicingLimits& limits) {
  return std::make_shared<cpu::CpuDevice>(options, limits);
}

}  // namespace lockstep
