#include "backend/reference/reference_device.h"

#include "backend/reference/interpreter.h"
#include "graph/passes/passes.h"

namespace lockstep {
namespace {

struct ReferenceBuffer : Buffer {
  explicit ReferenceBuffer(std::vector<Array> arrays) : values(std::move(arrays)) {}
  Array download() const override { return values[0].clone(); }
  Array download_part(int replica) const override { return values[replica].clone(); }

  /// One for each replica; for an output, the first's alone.
  std::vector<Array> values;
};

class ReferenceExecutable : public Executable {
 public:
  ReferenceExecutable(Program program, std::shared_ptr<ReplicaGroup> replicas)
      : program_(std::move(program)), replicas_(std::move(replicas)) {
    program_.graph = decompose_all(program_.graph);
  }

  Outcome run(std::span<Buffer* const> state, const Feeds& feeds,
              const std::function<void()>& /*meanwhile*/) override {
    Outcome outcome;
    std::vector<std::vector<Array>> history(program_.outputs().size());
    for (; outcome.steps < feeds.steps; ++outcome.steps) {
      const std::vector<std::vector<Array>> of_replicas = run_step(
          state,
          std::span(feeds.arrays).subspan(size_t{1} * outcome.steps * program_.feed_count()));
      const std::vector<Array>& results = of_replicas[0];
      outcome.fault_code = static_cast<int>(results[Program::kFaultCode].item());
      outcome.fault_value = static_cast<float>(results[Program::kFaultValue].item());
      if (outcome.fault_code != 0) return outcome;
      for (int i = 0; i < count_of(program_.updated); ++i) {
        for (size_t replica = 0; replica < of_replicas.size(); ++replica)
          stored(state[program_.updated[i]])[replica] =
              of_replicas[replica][Program::kFirstUpdate + i];
      }
      for (size_t i = 0; i < history.size(); ++i) {
        const Array& output = results[program_.first_output() + i];
        history[i].push_back(output.reshape(Shape{1} + output.shape()));
      }
    }
    for (const std::vector<Array>& steps : history) {
      outcome.outputs.push_back(std::make_shared<ReferenceBuffer>(
          std::vector{program_.stack_outputs ? concatenate(steps) : steps.back().row(0)}));
    }
    return outcome;
  }

  int64_t scratch_bytes() const override {
    int64_t bytes = 0;
    for (ValueId value = 0; value < program_.graph.value_count(); ++value)
      bytes += byte_size(program_.graph.type(value));
    return bytes;
  }

 private:
  static std::vector<Array>& stored(Buffer* buffer) {
    return static_cast<ReferenceBuffer*>(buffer)->values;
  }

  std::vector<std::vector<Array>> run_step(std::span<Buffer* const> state,
                                           std::span<const Array> feeds) const {
    std::vector<std::vector<Array>> results(replicas_->layout().local);
    replicas_->run([&](const ReplicaGroup::Member& replica) {
      std::vector<Array> arguments;
      for (Buffer* const buffer : state) arguments.push_back(stored(buffer)[replica.index]);
      for (int i = 0; i < program_.feed_count(); ++i) {
        const Type& type = program_.graph.type(program_.graph.parameters[program_.state_count + i]);
        arguments.push_back(
            Array::copy_of(rows_for_replica(feeds[i], program_.split_feeds[i], replica.index,
                                            replicas_->layout().local),
                           type.dtype, type.shape));
      }
      results[replica.index] = reference::interpret(program_.graph, arguments, replica);
    });
    return results;
  }

  Program program_;
  std::shared_ptr<ReplicaGroup> replicas_;
};

class ReferenceDevice : public Device {
 public:
  explicit ReferenceDevice(const DeviceOptions& options)
      : replicas_(std::make_shared<ReplicaGroup>(std::max(options.replicas, 1), options.hosts,
                                                 options.timeout_seconds)) {}

  std::string name() const override { return "reference"; }
  ReplicaLayout layout() const override { return replicas_->layout(); }
  std::shared_ptr<Buffer> upload(Array value) override {
    return upload_parts(std::vector(layout().local, value));
  }
  std::shared_ptr<Buffer> upload_parts(std::vector<Array> parts) override {
    return std::make_shared<ReferenceBuffer>(std::move(parts));
  }
  std::unique_ptr<Executable> compile(const Program& program) override {
    return std::make_unique<ReferenceExecutable>(program, replicas_);
  }

 private:
  std::shared_ptr<ReplicaGroup> replicas_;
};

}  // namespace

std::shared_ptr<Device> make_reference_device(const DeviceOptions& options) {
  return std::make_shared<ReferenceDevice>(options);
}

}  // namespace lockstep
