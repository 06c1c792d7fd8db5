#include "graph/passes/passes.h"
#include "graph/trace.h"

namespace lockstep {
namespace {

bool is_declined(const Graph& graph, const Node& node, const KeepComposite& keep) {
  return rules_of(node.op).decompose != nullptr && !keep(graph, node);
}

}  // namespace

Graph expand_composites(const Graph& graph, const KeepComposite& keep) {
  const auto declines = [&](const Graph& own, const Node& node) {
    return is_declined(own, node, keep);
  };
  if (!has_node(graph, declines)) return graph;
  const auto expand = [&](const Node& node, const TensorList& inputs) {
    if (declines(graph, node)) return rules_of(node.op).decompose(inputs, node.attributes);
    return emit_many(node.op, inputs, with_bodies(node, [&](const Graph& body) {
                       return expand_composites(body, keep);
                     }));
  };
  // Again, since a decomposition may use other composites.
  return expand_composites(rewrite_nodes(graph, expand), keep);
}

Graph inline_calls(const Graph& graph) {
  return expand_composites(
      graph, [](const Graph& /*graph*/, const Node& node) { return node.bodies() == nullptr; });
}

Graph decompose_all(const Graph& graph) {
  return prune(
      expand_composites(graph, [](const Graph& /*graph*/, const Node& /*node*/) { return false; }));
}

}  // namespace lockstep
