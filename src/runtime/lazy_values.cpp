#include "runtime/lazy_values.h"

#include <mutex>
#include <ostream>
#include <unordered_map>

#include "backend/cpu/calls.h"
#include "backend/cpu/cpu_device.h"
#include "graph/lazy.h"
#include "graph/passes/passes.h"

namespace lockstep {
namespace {

/// Runs the graphs of lazy tensors. Its device is this host's alone, so that reading a value never
/// waits for another host.
class LazyRunner {
 public:
  static LazyRunner& instance() {
    static LazyRunner runner;
    return runner;
  }

  std::vector<Array> run(const Graph& graph, const std::vector<Array>& arguments) {
    const std::scoped_lock lock(mutex_);
    Executable& executable = program_for(graph);
    const Outcome outcome = executable.run({}, *executable.stage(arguments, 1), {});
    // A large one, such as an embedding's initializer, may never run again.
    if (executable.scratch_bytes() > kMostKeptBytes) device_->free_scratch();
    std::vector<Array> results;
    for (const auto& output : outcome.outputs)
      results.push_back(static_cast<cpu::CpuBuffer&>(*output).copies[0]);
    return results;
  }

  LazyStatistics statistics() {
    const std::scoped_lock lock(mutex_);
    return {compilations_, count_of(programs_)};
  }

 private:
  static constexpr int64_t kMostKeptBytes = 32 << 20;

  struct Entry {
    std::unique_ptr<Executable> executable;
    int64_t last_use = 0;
  };

  Executable& program_for(const Graph& graph) {
    const std::string key = fingerprint(graph);
    if (!programs_.contains(key)) {
      if (count_of(programs_) == kMostLazyPrograms) {
        programs_.erase(std::ranges::min_element(
            programs_, {}, [](const auto& entry) { return entry.second.last_use; }));
      }
      programs_.emplace(key, Entry{compile(graph)});
    }
    Entry& entry = programs_.at(key);
    entry.last_use = ++uses_;
    return *entry.executable;
  }

  std::unique_ptr<Executable> compile(const Graph& graph) {
    ++compilations_;
    Program program;
    program.graph = simplify(inline_calls(
        trace_function(graph.types(graph.parameters), [&](const TensorList& arguments) {
          return joined({no_fault(), replay(graph, arguments)});
        })));
    program.split_feeds.resize(graph.parameters.size());
    return device_->compile(program);
  }

  static TensorList no_fault() {
    return {emit_filled({}, 0, DType::Int32), emit_filled({}, 0, DType::Float32)};
  }

  std::mutex mutex_;
  std::shared_ptr<Device> device_ = make_cpu_device({});
  std::unordered_map<std::string, Entry> programs_;
  int64_t uses_ = 0;
  int64_t compilations_ = 0;
};

}  // namespace

LazyStatistics lazy_statistics() { return LazyRunner::instance().statistics(); }

Array shared_value_of(const Tensor& tensor) {
  require(tensor.defined(), "the tensor is undefined");
  const auto run = [](const Graph& graph, const std::vector<Array>& arguments) {
    return LazyRunner::instance().run(graph, arguments);
  };
  if (LazyNode::of(tensor) != nullptr) return LazyNode::evaluate(tensor, run);
  if (const std::optional<Graph> graph = Trace::graph_of_constant(tensor))
    return run(*graph, {})[0];
  fail(
      "a tensor of {} has no value while it is traced: its step runs later, and many times. Show "
      "it with print, choose by it with cond or where, or return it",
      Trace::type_of(tensor));
}

Array Tensor::value() const { return shared_value_of(*this).clone(); }

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  if (!tensor.defined()) return out << "undefined";
  if (LazyNode::of(tensor) == nullptr) return out << "traced " << to_string(Trace::type_of(tensor));
  return out << tensor.value();
}

}  // namespace lockstep
