#include "backend/reference/reference_device.h"

#include "backend/reference/interpreter.h"
#include "graph/passes/passes.h"

namespace lockstep {
namespace {

struct ReferenceBuffer : Buffer {
  explicit ReferenceBuffer(Array array) : value(std::move(array)) {}
  Array download() const override { return value.clone(); }

  Array value;
};

class ReferenceExecutable : public Executable {
 public:
  explicit ReferenceExecutable(Program program) : program_(std::move(program)) {
    program_.graph =
        prune(expand_composites(program_.graph, [](const Graph&, const Node&) { return false; }));
  }

  Outcome run(std::span<Buffer* const> state, const Feeds& feeds,
              const std::function<void()>& /*meanwhile*/) override {
    const auto stored = [&](int index) -> Array& {
      return static_cast<ReferenceBuffer*>(state[index])->value;
    };
    Outcome outcome;
    std::vector<std::vector<Array>> history(program_.outputs().size());
    for (; outcome.steps < feeds.steps; ++outcome.steps) {
      std::vector<Array> arguments;
      for (int i = 0; i < program_.state_count; ++i) arguments.push_back(stored(i));
      append(arguments, std::span(feeds.arrays)
                            .subspan(size_t{1} * outcome.steps * program_.feed_count(),
                                     program_.feed_count()));
      const std::vector<Array> results = reference::interpret(program_.graph, arguments);

      outcome.fault_code = static_cast<int>(results[Program::kFaultCode].item());
      outcome.fault_value = static_cast<float>(results[Program::kFaultValue].item());
      if (outcome.fault_code != 0) return outcome;
      for (int i = 0; i < count_of(program_.updated); ++i)
        stored(program_.updated[i]) = results[Program::kFirstUpdate + i];
      for (size_t i = 0; i < history.size(); ++i) {
        const Array& output = results[program_.first_output() + i];
        history[i].push_back(output.reshape(Shape{1} + output.shape()));
      }
    }
    for (const std::vector<Array>& steps : history) {
      outcome.outputs.push_back(std::make_shared<ReferenceBuffer>(
          program_.stack_outputs ? concatenate(steps) : steps.back().row(0)));
    }
    return outcome;
  }

  int64_t scratch_bytes() const override {
    int64_t elements = 0;
    for (ValueId value = 0; value < program_.graph.value_count(); ++value)
      elements += program_.graph.elements(value);
    return elements * int64_t{sizeof(double)};
  }

 private:
  Program program_;
};

class ReferenceDevice : public Device {
 public:
  std::string name() const override { return "reference"; }
  std::shared_ptr<Buffer> upload(Array value) override {
    return std::make_shared<ReferenceBuffer>(std::move(value));
  }
  std::unique_ptr<Executable> compile(const Program& program) override {
    return std::make_unique<ReferenceExecutable>(program);
  }
};

}  // namespace

std::shared_ptr<Device> make_reference_device() { return std::make_shared<ReferenceDevice>(); }

}  // namespace lockstep
