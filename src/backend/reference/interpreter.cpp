#include "backend/reference/interpreter.h"

#include <numeric>

#include "graph/op_rules.h"
#include "graph/passes/passes.h"

namespace lockstep::reference {
namespace {

using Replica = ReplicaGroup::Member;

Values run_graph(const Graph& graph, const Values& arguments, const Replica& replica);

Values run_collective(const Graph& graph, const Node& node, Values values, const Replica& replica) {
  if (node.op == Op::ReplicaId) return {Value::filled({}, replica.replica_id())};
  for (Value& value : values) {
    const Array words =
        Array(value.numbers)
            .astype(is_float(graph.type(node.output()).dtype) ? DType::Float32 : DType::Int32);
    replica.all_reduce(std::array{Summand{words.bytes(), words.bytes(), words.size()}},
                       words.dtype());
    value.numbers = words.to_vector<double>();
  }
  return values;
}

Values run_scan(const Graph& graph, const Node& node, const Values& inputs,
                const Replica& replica) {
  const auto& spec = node.get<ScanSpec>();
  const int64_t length = inputs[spec.carries].shape[0];
  Values outputs;
  for (const ValueId output : node.outputs)
    outputs.push_back(Value::filled(graph.shape(output), 0));
  Values arguments = inputs;
  for (int64_t step = 0; step < length; ++step) {
    const int64_t time = spec.reverse ? length - 1 - step : step;
    for (int i = spec.carries; i < spec.carries + spec.sequences; ++i) {
      const Shape& shape = spec.body->shape(spec.body->parameters[i]);
      const auto first = inputs[i].numbers.begin() + time * shape.elements();
      arguments[i] = {shape, {first, first + shape.elements()}};
    }
    const Values results = run_graph(*spec.body, arguments, replica);
    for (int i = 0; i < count_of(results); ++i) {
      const std::vector<double>& numbers = results[i].numbers;
      if (i < spec.carries) {
        outputs[i] = arguments[i] = results[i];
      } else {
        std::copy(numbers.begin(), numbers.end(),
                  outputs[i].numbers.begin() + time * std::ssize(numbers));
      }
    }
  }
  return outputs;
}

Value run_elementwise(Op op, DType dtype, const Values& inputs) {
  Value output = inputs[0];
  const auto operand = [&](size_t input, size_t i) {
    return input < inputs.size() ? inputs[input].numbers[i] : 0;
  };
  for (size_t i = 0; i < output.numbers.size(); ++i) {
    output.numbers[i] = apply_elementwise(op, dtype, operand(0, i), operand(1, i), operand(2, i));
  }
  return output;
}

Value run_single(const Node& node, const Type& type, const Values& inputs) {
  if (rules_of(node.op).elementwise) return run_elementwise(node.op, type.dtype, inputs);
  switch (node.op) {
    case Op::Constant: return {type.shape, node.get<Array>().to_vector<double>()};
    case Op::Iota: {
      Value counted = Value::filled(type.shape, 0);
      std::iota(counted.numbers.begin(), counted.numbers.end(), 0);
      return counted;
    }
    case Op::ReduceSum:
    case Op::ReduceMax:
    case Op::MatMul:
    case Op::Conv:
    case Op::ConvInputGrad:
    case Op::ConvKernelGrad:
    case Op::MaxPool:
    case Op::MaxPoolGrad: return apply_contraction(node, inputs, type.shape);
    default: return apply_movement(node, inputs, type.shape);
  }
}

Values run_graph(const Graph& graph, const Values& arguments, const Replica& replica) {
  Values values(graph.value_count());
  const auto look_up = [&](const std::vector<ValueId>& ids) {
    Values found;
    for (const ValueId id : ids) found.push_back(values[id]);
    return found;
  };
  for (size_t i = 0; i < arguments.size(); ++i) values[graph.parameters[i]] = arguments[i];
  for (const Node& node : graph.nodes()) {
    if (node.op == Op::Scan || node.op == Op::ReplicaId || node.op == Op::AllReduce) {
      const Values inputs = look_up(node.inputs);
      const Values outputs = node.op == Op::Scan ? run_scan(graph, node, inputs, replica)
                                                 : run_collective(graph, node, inputs, replica);
      for (size_t i = 0; i < outputs.size(); ++i) values[node.outputs[i]] = outputs[i];
    } else if (node.op != Op::Parameter) {
      const Type& type = graph.type(node.output());
      Value& output = values[node.output()] = run_single(node, type, look_up(node.inputs));
      for (double& number : output.numbers) number = round_to(type.dtype, number);
    }
  }
  return look_up(graph.results);
}

}  // namespace

std::vector<Array> interpret(const Graph& graph, const std::vector<Array>& arguments,
                             const Replica& replica) {
  Values inputs;
  for (const Array& argument : arguments)
    inputs.push_back({argument.shape(), argument.to_vector<double>()});
  const Values outputs = run_graph(graph, inputs, replica);
  std::vector<Array> results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    results.push_back(
        Array(outputs[i].numbers, outputs[i].shape).astype(graph.type(graph.results[i]).dtype));
  }
  return results;
}

std::vector<Array> evaluate(const Graph& graph, const std::vector<Array>& arguments) {
  return interpret(decompose_all(graph), arguments);
}

}  // namespace lockstep::reference
