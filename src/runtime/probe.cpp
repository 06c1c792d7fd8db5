#include "runtime/probe.h"

#include <cmath>

#include "runtime/prints.h"

namespace lockstep {
namespace {

struct HostBuffer : Buffer {
  explicit HostBuffer(Array array) : value(std::move(array)) {}
  Array download() const override { return value.clone(); }

  Array value;
};

std::unique_ptr<Executable> compile_one_step(Device& device, Program program) {
  program.most_steps = 1;
  return device.compile(program);
}

class ProbedExecutable : public Executable {
 public:
  ProbedExecutable(Device& device, const Program& step, const Probe& probe)
      : step_(compile_one_step(device, step)),
        probe_(compile_one_step(device, probe.program)),
        labels_(probe.labels),
        codes_before_origins_(probe.codes_before_origins),
        feed_count_(step.feed_count()),
        stacks_outputs_(step.stack_outputs),
        is_chief_(device.layout().first == 0) {}

  Outcome run(std::span<Buffer* const> state, const Feeds& feeds,
              const std::function<void()>& /*meanwhile*/) override {
    Outcome outcome;
    std::vector<std::vector<Array>> stacks;
    for (int step = 0; step < feeds.steps; ++step) {
      const auto first = feeds.arrays.begin() + step * feed_count_;
      const std::vector<Array> own(first, first + feed_count_);
      if (const int origin = look(state, own); origin > 0)
        return {step, codes_before_origins_ + origin, NAN, {}};
      outcome = step_->run(state, *step_->stage(own, 1), {});
      outcome.steps += step;
      if (outcome.fault_code != 0) return outcome;
      stacks.resize(stacks_outputs_ ? outcome.outputs.size() : 0);
      for (size_t i = 0; i < stacks.size(); ++i)
        stacks[i].push_back(outcome.outputs[i]->download());
    }
    for (size_t i = 0; i < stacks.size(); ++i)
      outcome.outputs[i] = std::make_shared<HostBuffer>(concatenate(stacks[i]));
    return outcome;
  }

  int64_t scratch_bytes() const override {
    return std::max(step_->scratch_bytes(), probe_->scratch_bytes());
  }

 private:
  int look(std::span<Buffer* const> state, const std::vector<Array>& feeds) const {
    std::vector<Array> values;
    for (const auto& output : probe_->run(state, *probe_->stage(feeds, 1), {}).outputs)
      values.push_back(output->download());
    if (is_chief_) write_prints(labels_, values);
    return static_cast<int>(values.back().item());
  }

  std::unique_ptr<Executable> step_;
  std::unique_ptr<Executable> probe_;
  std::vector<std::string> labels_;
  int codes_before_origins_;
  int feed_count_;
  bool stacks_outputs_;
  bool is_chief_;
};

}  // namespace

std::unique_ptr<Executable> compile_with_probe(Device& device, const Program& step,
                                               const Probe& probe) {
  return std::make_unique<ProbedExecutable>(device, step, probe);
}

}  // namespace lockstep
