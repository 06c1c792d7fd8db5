#include "graph/op_rules.h"
#include "graph/passes/passes.h"

namespace lockstep {
namespace {

std::vector<bool> values_needed(const Graph& graph, const std::vector<ValueId>& wanted);

/// Which operands and outputs of a node with bodies matter.
struct BodyUse {
  std::vector<bool> inputs;
  std::vector<bool> outputs;
};

std::vector<bool> parameters_needed(const BodySpec& spec, const std::vector<bool>& outputs) {
  std::vector<bool> needed(spec.body().parameters.size());
  for (const auto& body : spec.bodies) {
    std::vector<ValueId> wanted;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i]) wanted.push_back(body->results[i]);
    }
    const std::vector<bool> live = values_needed(*body, wanted);
    for (size_t i = 0; i < needed.size(); ++i) needed[i] = needed[i] || live[body->parameters[i]];
  }
  if (spec.predicate >= 0) needed[spec.predicate] = true;
  return needed;
}

BodyUse find_body_use(const Node& node, const std::vector<bool>& used) {
  const BodySpec& spec = *node.bodies();
  BodyUse use;
  for (const ValueId output : node.outputs) use.outputs.push_back(used[output]);
  // A carry that the body reads must be computed too, which may make it read more.
  for (bool grew = true; grew;) {
    use.inputs = parameters_needed(spec, use.outputs);
    grew = false;
    for (int i = 0; i < spec.carries; ++i) {
      grew = grew || (use.inputs[i] && !use.outputs[i]);
      use.inputs[i] = use.outputs[i] = use.inputs[i] || use.outputs[i];
    }
  }
  return use;
}

template <class T>
std::vector<T> those_marked(const std::vector<T>& items, const std::vector<bool>& marks) {
  std::vector<T> kept;
  for (size_t i = 0; i < items.size(); ++i) {
    if (marks[i]) kept.push_back(items[i]);
  }
  return kept;
}

std::vector<bool> values_needed(const Graph& graph, const std::vector<ValueId>& wanted) {
  std::vector<bool> used(graph.value_count());
  for (const ValueId value : wanted) used[value] = true;
  for (int index = count_of(graph.nodes()) - 1; index >= 0; --index) {
    const Node* const node = &graph.nodes()[index];
    if (std::ranges::none_of(node->outputs, [&](ValueId value) { return used[value]; })) continue;
    const bool is_trimmed = node->bodies() != nullptr && rules_of(node->op).decompose == nullptr;
    for (const ValueId input :
         is_trimmed ? those_marked(node->inputs, find_body_use(*node, used).inputs) : node->inputs)
      used[input] = true;
  }
  return used;
}

/// The node with only those operands and outputs that matter.
Node trim_bodies(const Node& node, const std::vector<bool>& used) {
  if (node.bodies() == nullptr || rules_of(node.op).decompose != nullptr) return node;
  const BodyUse use = find_body_use(node, used);
  Attributes attributes = with_bodies(node, [&](Graph body) {
    body.parameters = those_marked(body.parameters, use.inputs);
    body.results = those_marked(body.results, use.outputs);
    return prune(body);
  });
  const auto kept_before = [&](int operand) {
    return static_cast<int>(std::count(use.inputs.begin(), use.inputs.begin() + operand, true));
  };
  auto& spec = std::get<BodySpec>(attributes);
  spec.sequences = kept_before(spec.carries + spec.sequences) - kept_before(spec.carries);
  spec.carries = kept_before(spec.carries);
  if (spec.predicate >= 0) spec.predicate = kept_before(spec.predicate);
  return {node.op, those_marked(node.inputs, use.inputs), attributes, node.scope,
          those_marked(node.outputs, use.outputs)};
}

}  // namespace

Graph prune(const Graph& graph, int urgent_results) {
  const std::vector<bool> used = values_needed(graph, graph.results);
  std::vector<Node> kept;
  for (const Node& node : graph.nodes()) {
    const auto is_used = [&](ValueId value) { return used[value]; };
    if (node.op != Op::Parameter && std::ranges::any_of(node.outputs, is_used))
      kept.push_back(trim_bodies(node, used));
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
