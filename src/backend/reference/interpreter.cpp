#include "backend/reference/interpreter.h"

#include "backend/reference/kernels.h"
#include "graph/op_rules.h"
#include "graph/passes/passes.h"

namespace lockstep::reference {
namespace {

using Replica = ReplicaGroup::Member;
using Values = std::vector<Array>;

View view_of(const Array& array) { return {array.bytes(), {array.dtype(), array.shape()}}; }

Values make_outputs(const Graph& graph, const Node& node) {
  Values outputs;
  for (const auto& [dtype, shape] : graph.types(node.outputs))
    outputs.push_back(Array::uninitialized(shape, dtype));
  return outputs;
}

Values run_scan(const Graph& graph, const Node& node, const Values& inputs,
                const Replica& replica) {
  const BodySpec& spec = *node.bodies();
  Values outputs = make_outputs(graph, node);
  Values arguments = inputs;
  for (int64_t step = 0; step < spec.length; ++step) {
    const int64_t time = spec.reverse ? spec.length - 1 - step : step;
    for (int i = spec.carries; spec.is_sequence(i); ++i) arguments[i] = inputs[i].row(time);
    const Values results = interpret(spec.body(), arguments, replica);
    for (int i = 0; i < count_of(results); ++i) {
      if (i < spec.carries) {
        outputs[i] = arguments[i] = results[i];
      } else {
        std::copy_n(results[i].bytes(), results[i].byte_size(), outputs[i].row(time).bytes());
      }
    }
  }
  return outputs;
}

Values run_while(const BodySpec& spec, Values arguments, const Replica& replica) {
  while (arguments[spec.predicate].item() != 0)
    std::ranges::copy(interpret(spec.body(), arguments, replica), arguments.begin());
  arguments.resize(spec.carries);
  return arguments;
}

Values run_node(const Graph& graph, const Node& node, const Values& inputs,
                const Replica& replica) {
  const BodySpec* spec = node.bodies();
  if (node.op == Op::Scan) return run_scan(graph, node, inputs, replica);
  if (node.op == Op::While) return run_while(*spec, inputs, replica);
  if (node.op == Op::Cond)
    return interpret(*spec->bodies[inputs[spec->predicate].item() != 0 ? 0 : 1], inputs, replica);
  if (node.op == Op::ReplicaId) return {Array::full({}, replica.replica_id(), DType::Int32)};
  Values outputs = make_outputs(graph, node);
  if (node.op == Op::AllReduce) {
    std::vector<Summand> summands;
    for (size_t i = 0; i < inputs.size(); ++i)
      summands.push_back({inputs[i].bytes(), outputs[i].bytes(), inputs[i].size()});
    replica.all_reduce(summands, inputs[0].dtype());
    return outputs;
  }
  if (is_collective(node.op)) {
    const bool gathers = node.op == Op::AllGather;
    const Summand part{inputs[0].bytes(), outputs[0].bytes(),
                       gathers ? static_cast<int64_t>(inputs[0].byte_size()) : outputs[0].size()};
    gathers ? replica.all_gather(part) : replica.reduce_scatter(part, inputs[0].dtype());
    return outputs;
  }
  Task task{node, {}, view_of(outputs[0])};
  for (const Array& input : inputs) task.inputs.push_back(view_of(input));
  compute(task);
  return outputs;
}

}  // namespace

void compute(const Task& task) {
  const bool is_known = compute_elementwise(task) || compute_movement(task) ||
                        compute_indexing(task) || compute_contraction(task);
  require(is_known, "there is no kernel for {}", name_of(task.node));
}

Values interpret(const Graph& graph, const Values& arguments, const Replica& replica) {
  Values values(graph.value_count());
  const auto look_up = [&](const std::vector<ValueId>& ids) {
    Values found;
    for (const ValueId id : ids) found.push_back(values[id]);
    return found;
  };
  for (size_t i = 0; i < arguments.size(); ++i)
    values[graph.parameters[i]] = arguments[i].astype(graph.type(graph.parameters[i]).dtype);
  for (const Node& node : graph.nodes()) {
    if (node.op == Op::Parameter) continue;
    const Values outputs = run_node(graph, node, look_up(node.inputs), replica);
    for (size_t i = 0; i < outputs.size(); ++i) values[node.outputs[i]] = outputs[i];
  }
  return look_up(graph.results);
}

Values evaluate(const Graph& graph, const Values& arguments) {
  return interpret(decompose_all(graph), arguments);
}

}  // namespace lockstep::reference
