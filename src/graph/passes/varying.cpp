#include "graph/passes/shard.h"

namespace lockstep {
namespace {

std::vector<bool> varying_results(const BodySpec& spec, const std::vector<bool>& parameters) {
  std::vector<bool> results(spec.body().results.size());
  for (const auto& body : spec.bodies) {
    const std::vector<bool> varies = find_varying(*body, parameters);
    for (size_t i = 0; i < results.size(); ++i) results[i] = results[i] || varies[body->results[i]];
  }
  return results;
}

}  // namespace

std::vector<bool> find_varying(const BodySpec& spec, std::vector<bool> operands) {
  for (bool grew = spec.carries > 0; std::exchange(grew, false);) {
    const std::vector<bool> results = varying_results(spec, operands);
    for (int i = 0; i < spec.carries; ++i) {
      if (results[i] && !operands[i]) operands[i] = grew = true;
    }
  }
  return operands;
}

std::vector<bool> find_varying(const Graph& graph, const std::vector<bool>& parameters) {
  std::vector<bool> varies(graph.value_count());
  for (size_t i = 0; i < parameters.size(); ++i) varies[graph.parameters[i]] = parameters[i];
  for (const Node& node : graph.nodes()) {
    if (node.op == Op::Parameter || node.op == Op::AllReduce || node.op == Op::AllGather) continue;
    std::vector<bool> inputs;
    for (const ValueId input : node.inputs) inputs.push_back(varies[input]);
    std::vector<bool> outputs(node.outputs.size(),
                              node.op == Op::ReplicaId || contains(inputs, true));
    if (const BodySpec* spec = node.bodies()) {
      inputs = find_varying(*spec, inputs);
      outputs = varying_results(*spec, inputs);
      std::copy_n(inputs.begin(), spec->carries, outputs.begin());
    }
    for (size_t i = 0; i < outputs.size(); ++i) varies[node.outputs[i]] = outputs[i];
  }
  return varies;
}

}  // namespace lockstep
