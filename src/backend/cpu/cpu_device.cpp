#include "backend/cpu/cpu_device.h"

#include <mutex>

#include "backend/cpu/plan.h"
#include "backend/cpu/select_kernels.h"

namespace lockstep {
namespace cpu {
namespace {

struct CpuBuffer : Buffer {
  CpuBuffer(Array stored, DType logical) : memory(std::move(stored)), dtype(logical) {}
  Array download() const override {
    return dtype == memory.dtype() ? memory.clone() : memory.astype(dtype);
  }

  Array memory;
  DType dtype;
};

/// What the programs of a device share. One runs at a time, so one arena serves them all.
struct Engine {
  explicit Engine(int threads) : pool(threads) {}

  void prepare(Plan& plan) {
    if (arena.size() <= plan.arena_size()) {
      arena = {};
      arena = Array::uninitialized({plan.arena_size() + 1});
    }
    pool.reserve_scratch(plan.thread_scratch());
    plan.place(arena.data<float>());
  }

  std::mutex mutex;
  ThreadPool pool;
  Array arena;
};

Plan plan_program(const Program& program, int threads) {
  std::vector<Plan::Update> updates;
  for (int i = 0; i < count_of(program.updated); ++i)
    updates.push_back({Program::kFirstUpdate + i, program.updated[i]});
  return {lower_for_cpu(program.graph, Program::kFirstUpdate), updates, Program::kFirstUpdate,
          threads};
}

class CpuExecutable : public Executable {
 public:
  CpuExecutable(const Program& program, std::shared_ptr<Engine> engine)
      : engine_(std::move(engine)),
        plan_(plan_program(program, engine_->pool.threads())),
        state_count_(program.state_count),
        feed_count_(program.feed_count()),
        first_output_(program.first_output()),
        stack_outputs_(program.stack_outputs),
        output_types_(program.graph.types(program.outputs())) {}

  std::unique_ptr<Feeds> stage(std::vector<Array> arrays, int steps) override {
    for (Array& array : arrays) {
      if (array.dtype() != cpu_storage_of(array.dtype())) array = to_cpu_storage(array);
    }
    return Executable::stage(std::move(arrays), steps);
  }

  Outcome run(std::span<Buffer* const> state, const Feeds& feeds,
              const std::function<void()>& /*meanwhile*/) override {
    const std::scoped_lock lock(engine_->mutex);
    const FlushDenormals flush;
    engine_->prepare(plan_);
    for (int i = 0; i < state_count_; ++i)
      plan_.bind(i, static_cast<CpuBuffer*>(state[i])->memory.bytes());
    Outcome outcome;
    for (const Type& type : output_types_) {
      const Shape shape = stack_outputs_ ? Shape{feeds.steps} + type.shape : type.shape;
      outcome.outputs.push_back(std::make_shared<CpuBuffer>(
          Array::uninitialized(shape, cpu_storage_of(type.dtype)), type.dtype));
    }
    for (auto feed = feeds.arrays.begin(); outcome.steps < feeds.steps; ++outcome.steps) {
      for (int i = 0; i < feed_count_; ++i) plan_.bind(state_count_ + i, (feed++)->bytes());
      plan_.run_head(engine_->pool);
      std::memcpy(&outcome.fault_code, plan_.result(Program::kFaultCode), sizeof(int32_t));
      std::memcpy(&outcome.fault_value, plan_.result(Program::kFaultValue), sizeof(float));
      if (outcome.fault_code != 0) break;
      plan_.run_rest(engine_->pool);
      if (stack_outputs_ || outcome.steps + 1 == feeds.steps) collect_outputs(outcome);
    }
    return outcome;
  }

  int64_t scratch_bytes() const override { return plan_.arena_size() * int64_t{sizeof(float)}; }

 private:
  void collect_outputs(const Outcome& outcome) const {
    for (int i = 0; i < count_of(output_types_); ++i) {
      const size_t bytes = output_types_[i].shape.elements() * sizeof(float);
      std::byte* const target = static_cast<CpuBuffer&>(*outcome.outputs[i]).memory.bytes();
      std::memcpy(target + (stack_outputs_ ? outcome.steps * bytes : 0),
                  plan_.result(first_output_ + i), bytes);
    }
  }

  std::shared_ptr<Engine> engine_;
  Plan plan_;
  int state_count_, feed_count_, first_output_;
  bool stack_outputs_;
  std::vector<Type> output_types_;
};

class CpuDevice : public Device {
 public:
  explicit CpuDevice(int threads) : engine_(std::make_shared<Engine>(threads)) {}

  std::string name() const override { return "cpu"; }
  std::shared_ptr<Buffer> upload(Array value) override {
    return std::make_shared<CpuBuffer>(to_cpu_storage(value), value.dtype());
  }
  std::unique_ptr<Executable> compile(const Program& program) override {
    return std::make_unique<CpuExecutable>(program, engine_);
  }

 private:
  std::shared_ptr<Engine> engine_;
};

}  // namespace
}  // namespace cpu

std::shared_ptr<Device> make_cpu_device(int threads) {
  return std::make_shared<cpu::CpuDevice>(threads > 0 ? threads : cpu::usable_cores());
}

}  // namespace lockstep
