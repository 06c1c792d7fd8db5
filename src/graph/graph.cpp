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

const Node& Graph::add(Op op, std::vector<ValueId> inputs, Attributes attributes,
                       std::string scope) {
  const OpRules& rules = rules_of(op);
  std::vector<Type> output_types;
  try {
    output_types = rules.infer(types(inputs), attributes);
  } catch (const Error& error) {
    fail("{}: {}", rules.name, error.what());
  }
  Node node{op, std::move(inputs), std::move(attributes), std::move(scope), {}};
  for (Type& type : output_types) {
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
    if (node.op == Op::Scan) verify(*node.get<ScanSpec>().body);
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

int program_size(const Graph& graph) {
  int size = count_of(graph.nodes());
  for (const Node& node : graph.nodes()) {
    if (node.op == Op::Scan) size += program_size(*node.get<ScanSpec>().body);
  }
  return size;
}

}  // namespace lockstep
