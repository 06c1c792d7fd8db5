#include "graph/autodiff.h"

#include "core/fail.h"
#include "graph/lazy.h"

namespace lockstep {
namespace {

/// For each value, whether it is a float that depends on one of `sources`.
std::vector<bool> varying_values(const Graph& graph, const std::vector<ValueId>& sources) {
  std::vector<bool> varying(graph.value_count());
  for (const ValueId source : sources) varying[source] = is_float(graph.type(source).dtype);
  for (const Node& node : graph.nodes()) {
    if (node.op == Op::StopGradient) continue;
    if (std::none_of(node.inputs.begin(), node.inputs.end(), [&](ValueId v) { return varying[v]; }))
      continue;
    for (const ValueId output : node.outputs) varying[output] = is_float(graph.type(output).dtype);
  }
  return varying;
}

/// The gradient takes the short way, unless it is wanted of a value that the short way may skip:
/// one that a node of the long way alone reads.
ValueId way_back(const Graph& graph, const Node& shortcut, const std::vector<ValueId>& sources) {
  const std::vector<bool> on_long = ancestors_of(graph, {shortcut.inputs[0]});
  const std::vector<bool> on_short = ancestors_of(graph, {shortcut.inputs[1]});
  const auto is_source = [&](ValueId value) { return contains(sources, value); };
  for (int index = 0; index < count_of(on_long); ++index) {
    const Node& node = graph.nodes()[index];
    if (on_long[index] && !on_short[index] && std::ranges::any_of(node.inputs, is_source))
      return shortcut.inputs[0];
  }
  return shortcut.inputs[1];
}

}  // namespace

TensorList backpropagate(const TensorList& outputs, const TensorList& cotangents,
                         const TensorList& inputs) {
  if (!Trace::active()) return LazyNode::backpropagate(outputs, cotangents, inputs);
  Trace& trace = Trace::current();
  const Graph& graph = trace.graph();
  std::vector<ValueId> sources;
  for (const Tensor& input : inputs) sources.push_back(trace.id_of(input));
  std::vector<ValueId> sinks;
  for (const Tensor& output : outputs) sinks.push_back(trace.id_of(output));

  const std::vector<bool> varying = varying_values(graph, sources);
  TensorList totals(graph.value_count());
  const auto accumulate = [&](ValueId value, const Tensor& part) {
    if (!part.defined() || !varying[value]) return;
    totals[value] = totals[value].defined() ? emit(Op::Add, {totals[value], part}) : part;
  };

  const int node_count = count_of(graph.nodes());
  for (size_t i = 0; i < sinks.size(); ++i) accumulate(sinks[i], cotangents[i]);
  for (int index = node_count - 1; index >= 0; --index) {
    const Node& node = graph.nodes()[index];
    const auto reached = [&](ValueId value) { return totals[value].defined(); };
    const auto varies = [&](ValueId value) { return varying[value]; };
    if (node.op == Op::StopGradient ||
        std::none_of(node.outputs.begin(), node.outputs.end(), reached) ||
        std::none_of(node.inputs.begin(), node.inputs.end(), varies)) {
      continue;
    }
    if (node.op == Op::Shortcut) {
      accumulate(way_back(graph, node, sources), totals[node.output()]);
      continue;
    }
    const OpRules& rules = rules_of(node.op);
    require(rules.gradient != nullptr || rules.decompose != nullptr, "the op {} has no derivative",
            rules.name);
    Backward backward{node, trace.tensors_of(node.inputs), trace.tensors_of(node.outputs), {}, {}};
    for (const ValueId input : node.inputs) backward.wanted.push_back(varying[input]);
    for (const ValueId output : node.outputs) backward.cotangents.push_back(totals[output]);
    const Trace::Scope scope(node.scope);
    const TensorList parts =
        rules.gradient != nullptr ? rules.gradient(backward) : gradient_by_decomposition(backward);
    for (size_t i = 0; i < parts.size(); ++i) accumulate(node.inputs[i], parts[i]);
  }

  TensorList found;
  for (const ValueId source : sources) found.push_back(totals[source]);
  return found;
}

TensorList pull_back(const TracedFunction& function, const TensorList& arguments,
                     const TensorList& cotangents, const std::vector<bool>& wanted) {
  // Nodes of their own, so that a tensor that is passed twice gets each share once.
  TensorList leaves = arguments;
  TensorList sources;
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (wanted[i]) sources.push_back(leaves[i] = emit(Op::Convert, {leaves[i]}, leaves[i].dtype()));
  }
  const TensorList parts = backpropagate(function(leaves), cotangents, sources);
  TensorList found(leaves.size());
  for (size_t i = 0, next = 0; i < leaves.size(); ++i) {
    if (wanted[i]) found[i] = parts[next++];
  }
  return found;
}

TensorList pull_back(const Graph& graph, const TensorList& arguments, const TensorList& cotangents,
                     const std::vector<bool>& wanted) {
  return pull_back([&](const TensorList& leaves) { return replay(graph, leaves); }, arguments,
                   cotangents, wanted);
}

TensorList gradient_by_decomposition(const Backward& backward) {
  const auto decomposed = [&](const TensorList& leaves) {
    return rules_of(backward.node.op).decompose(leaves, backward.node.attributes);
  };
  return pull_back(decomposed, backward.inputs, backward.cotangents, backward.wanted);
}

}  // namespace lockstep
