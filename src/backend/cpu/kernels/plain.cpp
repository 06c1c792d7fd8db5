#include "backend/cpu/kernel.h"
#include "backend/reference/kernels.h"
#include "graph/cost.h"
#include "graph/op_rules.h"

namespace lockstep::cpu {
namespace {

/// A value as the tasks of a plain kernel see it.
struct PlainOperand {
  ValueId value;
  Type type;
  bool is_cut;

  reference::View part(const Frame& frame, int64_t task, int64_t tasks) const {
    if (!is_cut) return {frame.at<std::byte>(value), type};
    const int64_t first = part_start(type.shape[0], task, tasks);
    const int64_t rows = part_start(type.shape[0], task + 1, tasks) - first;
    return {frame.at<std::byte>(value) + byte_size(type) / type.shape[0] * first,
            {type.dtype, type.shape.with(0, rows)}};
  }
};

}  // namespace

// Threads share the first axis where the op's axis rule allows, which changes no bit.
Kernel plan_plain(const Graph& graph, const Node& node) {
  const std::optional<SharedAxis> rows = shared_first_axis(graph, node);
  const bool is_flat = rules_of(node.op).elementwise;
  const bool is_cut = is_flat || (rows && !rows->reduces());
  const auto operand = [&](ValueId value, bool cut) {
    Type type = graph.type(value);
    if (is_flat) type.shape = {graph.elements(value)};
    return PlainOperand{value, type, cut};
  };
  const PlainOperand output = operand(node.output(), is_cut);
  std::vector<PlainOperand> inputs;
  auto work = static_cast<int64_t>(count_flops(graph, node));
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    inputs.push_back(operand(node.inputs[i], is_flat || (is_cut && rows->inputs[i] == 0)));
    if (node.op == Op::ArgSort) work += graph.elements(node.inputs[i]);
  }
  if (node.op == Op::DynamicUpdate) work = graph.elements(node.inputs[1]);
  constexpr int64_t kMostTasks = 256;
  const int64_t tasks = is_cut ? std::clamp<int64_t>(work / kElementsPerTask, 1,
                                                     std::min(kMostTasks, output.type.shape[0]))
                               : 1;

  Kernel kernel = kernel_for(node);
  kernel.configuration = "plain";
  // It takes an element at a time, where a tuned kernel takes a vector.
  kernel.loops = {Loop::over(work, tasks, arithmetic_time(16))};
  if (node.op == Op::DynamicUpdate && is_only_use(graph, node, 0))
    kernel.may_overwrite = {{node.output(), node.inputs[0]}};
  kernel.run = [=](const Frame& frame) {
    frame.pool.run(tasks, [&](int64_t number, float* /*scratch*/) {
      reference::Task task{node, {}, output.part(frame, number, tasks)};
      for (const PlainOperand& input : inputs)
        task.inputs.push_back(input.part(frame, number, tasks));
      reference::compute(task);
    });
  };
  return kernel;
}

}  // namespace lockstep::cpu
