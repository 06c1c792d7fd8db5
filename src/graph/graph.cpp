#include "graph/graph.h"

#include "core/fail.h"
#include "graph/op_rules.h"

namespace lockstep {

std::vector<Type> Graph::types(const std::vector<ValueId>& values) const {
  std::vector<Type> found;
  found.reserve(values.size());
  for (const ValueId value : values) found.push_back(type(value));
  return found;
}

Types infer_types(Op op, const Types& inputs, const Attributes& attributes) {
  const OpRules& rules = rules_of(op);
  try {
    return rules.infer(inputs, attributes);
  } catch (const Error& error) {
    fail("{}: {}", rules.name, error.what());
  }
}

AxisRule axis_rule(const Graph& graph, const Node& node) {
  return rules_of(node.op).axes(
      {graph.types(node.inputs), graph.types(node.outputs), node.attributes});
}

std::optional<SharedAxis> shared_first_axis(const Graph& graph, const Node& node) {
  for (const SharedAxis& shared : axis_rule(graph, node)) {
    if (!shared.in_blocks && std::ranges::max(shared.outputs) <= 0 && !shared.inputs.empty() &&
        std::ranges::max(shared.inputs) == 0)
      return shared;
  }
  return std::nullopt;
}

std::string_view name_of(const Node& node) {
  const auto* own = node.as_private<PrivateOp>();
  return own != nullptr ? own->name() : rules_of(node.op).name;
}

const Node& Graph::add(Op op, std::vector<ValueId> inputs, Attributes attributes,
                       std::string scope) {
  Types outputs = infer_types(op, types(inputs), attributes);
  return add_typed({op, std::move(inputs), std::move(attributes), std::move(scope), {}},
                   std::move(outputs));
}

const Node& Graph::add_typed(Node node, Types outputs) {
  for (Type& type : outputs) {
    node.outputs.push_back(value_count());
    values_.push_back({std::move(type), count_of(nodes_)});
  }
  return nodes_.emplace_back(std::move(node));
}

ValueId Graph::add_parameter(const Type& type) {
  return parameters.emplace_back(add(Op::Parameter, {}, type).output());
}

void verify(const Graph& graph) {
  ValueId defined = 0;
  for (const Node& node : graph.nodes()) {
    const OpRules& rules = rules_of(node.op);
    for (const ValueId input : node.inputs) {
      require(input >= 0 && input < defined, "{} reads %{} before it is defined", rules.name,
              input);
    }
    require(rules.infer(graph.types(node.inputs), node.attributes) == graph.types(node.outputs),
            "the types of {} %{} break its shape rule", rules.name, defined);
    if (node.op == Op::Parameter) {
      require(std::count(graph.parameters.begin(), graph.parameters.end(), defined) == 1,
              "parameter %{} is not listed exactly once", defined);
    }
    if (const BodySpec* spec = node.bodies()) {
      for (const auto& body : spec->bodies) verify(*body);
    }
    defined += count_of(node.outputs);
  }
  for (const ValueId value : graph.parameters) {
    require(value >= 0 && value < defined && graph.producer(value).op == Op::Parameter,
            "%{} is listed as a parameter but is none", value);
  }
  for (const ValueId value : graph.results) {
    require(value >= 0 && value < defined, "the result %{} is not defined", value);
  }
}

std::vector<bool> ancestors_of(const Graph& graph, const std::vector<ValueId>& values) {
  std::vector<bool> marked(graph.nodes().size());
  for (const ValueId value : values) marked[graph.producer_index(value)] = true;
  for (int index = count_of(marked) - 1; index >= 0; --index) {
    if (!marked[index]) continue;
    for (const ValueId input : graph.nodes()[index].inputs)
      marked[graph.producer_index(input)] = true;
  }
  return marked;
}

Graph without_unused_nodes(const Graph& graph) {
  const std::vector<bool> is_used = ancestors_of(graph, graph.results);
  Graph kept;
  std::vector<ValueId> renamed(graph.value_count());
  for (const ValueId parameter : graph.parameters)
    renamed[parameter] = kept.add_parameter(graph.type(parameter));
  for (int index = 0; index < count_of(is_used); ++index) {
    if (!is_used[index] || graph.nodes()[index].op == Op::Parameter) continue;
    Node node = graph.nodes()[index];
    const std::vector<ValueId> outputs = std::exchange(node.outputs, {});
    for (ValueId& input : node.inputs) input = renamed[input];
    const Node& added = kept.add_typed(std::move(node), graph.types(outputs));
    for (size_t i = 0; i < outputs.size(); ++i) renamed[outputs[i]] = added.outputs[i];
  }
  for (const ValueId result : graph.results) kept.results.push_back(renamed[result]);
  return kept;
}

Attributes with_bodies(const Node& node, const std::function<Graph(const Graph&)>& change) {
  Attributes attributes = node.attributes;
  if (auto* spec = std::get_if<BodySpec>(&attributes)) {
    for (auto& body : spec->bodies) body = std::make_shared<Graph>(change(*body));
  }
  return attributes;
}

bool has_node(const Graph& graph, const std::function<bool(const Graph&, const Node&)>& test) {
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    const auto is_in = [&](const auto& body) { return has_node(*body, test); };
    return test(graph, node) ||
           (node.bodies() != nullptr && std::ranges::any_of(node.bodies()->bodies, is_in));
  });
}

bool makes_halves(const Graph& graph) {
  return has_node(graph, [](const Graph& owner, const Node& node) {
    return is_half(owner.type(node.output()).dtype);
  });
}

int program_size(const Graph& graph) {
  int size = count_of(graph.nodes());
  for (const Node& node : graph.nodes()) {
    if (const BodySpec* spec = node.bodies()) {
      for (const auto& body : spec->bodies) size += program_size(*body);
    }
  }
  return size;
}

}  // namespace lockstep
