#include "graph/passes/passes.h"
#include "graph/trace.h"

namespace lockstep {
namespace {

bool is_declined(const Graph& graph, const Node& node, const KeepComposite& keep) {
  return rules_of(node.op).decompose != nullptr && !keep(graph, node);
}

bool has_declined(const Graph& graph, const KeepComposite& keep) {
  return std::any_of(graph.nodes().begin(), graph.nodes().end(), [&](const Node& node) {
    return is_declined(graph, node, keep) ||
           (node.op == Op::Scan && has_declined(*node.get<ScanSpec>().body, keep));
  });
}

}  // namespace

Graph expand_composites(const Graph& graph, const KeepComposite& keep) {
  if (!has_declined(graph, keep)) return graph;
  const auto expand = [&](const Node& node, const TensorList& inputs) {
    if (is_declined(graph, node, keep)) return rules_of(node.op).decompose(inputs, node.attributes);
    if (node.op != Op::Scan) return copy_node(node, inputs);
    ScanSpec spec = node.get<ScanSpec>();
    spec.body = std::make_shared<Graph>(expand_composites(*spec.body, keep));
    return emit_many(Op::Scan, inputs, spec);
  };
  // Again, since a decomposition may use other composites.
  return expand_composites(
      trace_function(graph.types(graph.parameters),
                     [&](const TensorList& arguments) { return replay(graph, arguments, expand); }),
      keep);
}

Graph decompose_all(const Graph& graph) {
  return prune(
      expand_composites(graph, [](const Graph& /*graph*/, const Node& /*node*/) { return false; }));
}

}  // namespace lockstep
