#include <cmath>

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

// A second computation hides behind a test that never holds. Without that, it merges with the
// first.
std::optional<Graph> without_remat(const Graph& graph) {
  const auto is_test = [](const Graph& own, const Node& node) {
    if (node.op != Op::Less) return false;
    const auto* bound = std::get_if<Array>(&own.producer(node.inputs[1]).attributes);
    return bound != nullptr && bound->shape().empty() && bound->item() == -INFINITY;
  };
  if (!has_node(graph, is_test)) return std::nullopt;
  return simplify(rewrite_nodes(graph, [&](const Node& node, const TensorList& inputs) {
    if (is_test(graph, node)) return TensorList{emit_filled({}, 0, DType::Bool)};
    return emit_many(node.op, inputs, with_bodies(node, [](const Graph& body) {
                       return without_remat(body).value_or(body);
                     }));
  }));
}

Graph decompose_all(const Graph& graph) {
  return prune(
      expand_composites(graph, [](const Graph& /*graph*/, const Node& /*node*/) { return false; }));
}

}  // namespace lockstep
