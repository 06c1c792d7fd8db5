#include "backend/cpu/kernel.h"

namespace lockstep::cpu {

Kernel plan_collective(const Graph& graph, const Node& node) {
  Kernel kernel = kernel_for(node);
  if (node.op == Op::ReplicaId) {
    kernel.run = [output = node.output()](const Frame& frame) {
      *frame.at<int32_t>(output) = frame.replica.replica_id();
    };
    return kernel;
  }
  if (node.op != Op::AllReduce) {
    const bool gathers = node.op == Op::AllGather;
    kernel.run = [gathers, input = node.inputs[0], output = node.output(),
                  count = gathers ? byte_size(graph.type(node.inputs[0]))
                                  : graph.elements(node.output()),
                  dtype = graph.type(node.output()).dtype](const Frame& frame) {
      const Summand part{frame.at(input), frame.at(output), count};
      gathers ? frame.replica.all_gather(part) : frame.replica.reduce_scatter(part, dtype);
    };
    return kernel;
  }
  std::vector<Summand> summands;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    summands.push_back({nullptr, nullptr, graph.elements(node.inputs[i])});
    kernel.may_overwrite.emplace_back(node.outputs[i], node.inputs[i]);
  }
  kernel.run = [node, summands,
                dtype = graph.type(node.output()).dtype](const Frame& frame) mutable {
    for (size_t i = 0; i < summands.size(); ++i)
      summands[i] = {frame.at(node.inputs[i]), frame.at(node.outputs[i]), summands[i].count};
    frame.replica.all_reduce(summands, dtype);
  };
  return kernel;
}

}  // namespace lockstep::cpu
