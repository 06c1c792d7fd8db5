#include "graph/passes/passes.h"

namespace lockstep {
namespace {

/// Which operands and outputs of a loop matter.
struct LoopUse {
  std::vector<bool> inputs;
  std::vector<bool> outputs;
};

LoopUse find_loop_use(const ScanSpec& spec, std::vector<bool> outputs) {
  const Graph& body = *spec.body;
  std::vector<bool> inputs(body.parameters.size());
  // A carry that the body reads must be computed too, which may make it read more.
  for (bool grew = true; grew;) {
    std::vector<ValueId> wanted;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i]) wanted.push_back(body.results[i]);
    }
    const std::vector<bool> live = ancestors_of(body, wanted);
    grew = false;
    for (int i = 0; i < count_of(inputs); ++i) {
      inputs[i] = live[body.producer_index(body.parameters[i])];
      if (i >= spec.carries) continue;
      grew = grew || (inputs[i] && !outputs[i]);
      inputs[i] = outputs[i] = inputs[i] || outputs[i];
    }
  }
  // One sequence stays to give the length.
  const auto sequences = inputs.begin() + spec.carries;
  if (std::count(sequences, sequences + spec.sequences, true) == 0) *sequences = true;
  return {inputs, outputs};
}

template <class T>
std::vector<T> those_marked(const std::vector<T>& items, const std::vector<bool>& marks) {
  std::vector<T> kept;
  for (size_t i = 0; i < items.size(); ++i) {
    if (marks[i]) kept.push_back(items[i]);
  }
  return kept;
}

/// The node with only those operands and outputs that matter.
Node trim_loop(const Node& node, const std::vector<bool>& used) {
  ScanSpec spec = node.get<ScanSpec>();
  std::vector<bool> outputs;
  for (const ValueId output : node.outputs) outputs.push_back(used[output]);
  const LoopUse use = find_loop_use(spec, outputs);

  Graph body = *spec.body;
  body.parameters = those_marked(body.parameters, use.inputs);
  body.results = those_marked(body.results, use.outputs);
  const auto sequences = use.inputs.begin() + spec.carries;
  spec.sequences = static_cast<int>(std::count(sequences, sequences + spec.sequences, true));
  spec.carries = static_cast<int>(std::count(use.inputs.begin(), sequences, true));
  spec.body = std::make_shared<Graph>(prune(body));
  return {Op::Scan, those_marked(node.inputs, use.inputs), spec, node.scope,
          those_marked(node.outputs, use.outputs)};
}

}  // namespace

Graph prune(const Graph& graph, int urgent_results) {
  std::vector<bool> used(graph.value_count());
  for (const ValueId result : graph.results) used[result] = true;
  std::deque<Node> kept;
  for (int index = count_of(graph.nodes()) - 1; index >= 0; --index) {
    const Node* const node = &graph.nodes()[index];
    const auto is_used = [&](ValueId value) { return used[value]; };
    if (node->op == Op::Parameter ||
        std::none_of(node->outputs.begin(), node->outputs.end(), is_used))
      continue;
    kept.push_front(node->op == Op::Scan ? trim_loop(*node, used) : *node);
    for (const ValueId input : kept.front().inputs) used[input] = true;
  }

  const std::vector<bool> urgent =
      ancestors_of(graph, {graph.results.begin(), graph.results.begin() + urgent_results});
  std::stable_partition(kept.begin(), kept.end(), [&](const Node& node) {
    return urgent[graph.producer_index(node.output())];
  });

  Graph pruned;
  std::vector<ValueId> renamed(graph.value_count());
  for (const ValueId parameter : graph.parameters) {
    renamed[parameter] = pruned.add_parameter(graph.type(parameter));
  }
  for (Node& node : kept) {
    for (ValueId& input : node.inputs) input = renamed[input];
    const Node& added = pruned.add(node.op, std::move(node.inputs), std::move(node.attributes),
                                   std::move(node.scope));
    for (size_t i = 0; i < node.outputs.size(); ++i) renamed[node.outputs[i]] = added.outputs[i];
  }
  for (const ValueId result : graph.results) pruned.results.push_back(renamed[result]);
  return pruned;
}

}  // namespace lockstep
