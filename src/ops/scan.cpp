#include "graph/autodiff.h"
#include "ops/families.h"

namespace lockstep {
namespace {

Types infer_scan(const Types& inputs, const Attributes& attributes) {
  const auto& spec = std::get<ScanSpec>(attributes);
  const Graph& body = *spec.body;
  expect_operands(inputs, count_of(body.parameters));
  const int64_t length = inputs[spec.carries].shape.dim(0);
  for (int i = 0; i < count_of(inputs); ++i) {
    Type expected = body.type(body.parameters[i]);
    if (i >= spec.carries && i < spec.carries + spec.sequences)
      expected.shape = Shape{length} + expected.shape;
    expect_type(inputs[i], expected);
  }
  Types outputs = body.types(body.results);
  for (int i = 0; i < count_of(outputs); ++i) {
    if (i >= spec.carries) {
      outputs[i].shape = Shape{length} + outputs[i].shape;
    } else {
      require(outputs[i] == inputs[i], "carry {} enters the body as {} but leaves it as {}", i,
              inputs[i], outputs[i]);
    }
  }
  return outputs;
}

/// Runs the loop backwards, and computes each step again from the carry that it started with.
TensorList scan_gradient(const Backward& b) {
  const auto& spec = b.node.get<ScanSpec>();
  const int carries = spec.carries;
  const int varying = carries + spec.sequences;
  const TensorList fixed = sublist(b.inputs, varying);

  TensorList sequences = joined({sublist(b.outputs, count_of(b.outputs) - carries),
                                 sublist(b.inputs, carries, spec.sequences)});
  TensorList totals;
  for (int i = 0; i < count_of(b.outputs); ++i) {
    if (i < carries) totals.push_back(or_zeros(b.cotangents[i], b.outputs[i]));
    if (i >= carries && b.cotangents[i].defined()) sequences.push_back(b.cotangents[i]);
  }
  for (const Tensor& value : fixed) totals.push_back(zeros_like(value));

  const auto step_back = [&](const TensorList& running, const TensorList& items) {
    const TensorList arguments = joined({sublist(items, 0, varying), fixed});
    // Distinct nodes, so that one tensor passed twice gets each share once.
    TensorList leaves;
    for (const Tensor& argument : arguments) leaves.push_back(stop_gradient(argument));
    TensorList cotangents = sublist(running, 0, carries);
    for (int i = carries, next = varying; i < count_of(b.outputs); ++i) {
      cotangents.push_back(b.cotangents[i].defined() ? items[next++] : Tensor());
    }
    TensorList parts = backpropagate(replay(*spec.body, leaves), cotangents, leaves);
    for (size_t i = 0; i < parts.size(); ++i) parts[i] = or_zeros(parts[i], leaves[i]);

    ScanResult result{sublist(parts, 0, carries), sublist(parts, carries, spec.sequences)};
    for (int i = 0; i < count_of(fixed); ++i) {
      const Tensor& total = running[carries + i];
      result.carry.push_back(is_float(total.dtype()) ? total + parts[varying + i] : total);
    }
    return result;
  };
  const ScanResult back = scan(step_back, totals, sequences, !spec.reverse);
  return joined({sublist(back.carry, 0, carries), back.outputs, sublist(back.carry, carries)});
}

}  // namespace

std::vector<OpRules> scan_rules() { return {{Op::Scan, "scan", infer_scan, scan_gradient}}; }

ScanResult scan(const ScanBody& body, const TensorList& carry, const TensorList& sequences,
                bool reverse) {
  require(!sequences.empty(), "scan needs a sequence to run over; arange(n) gives n steps");
  ScanSpec spec{nullptr, count_of(carry), count_of(sequences), reverse};
  TensorList inputs = joined({carry, sequences});
  int output_count = 0;
  {
    const Trace::Session trace(/*nested=*/true);
    TensorList carry_in;
    for (const Tensor& value : carry) carry_in.push_back(trace->parameter(Trace::type_of(value)));
    TensorList items;
    for (const Tensor& sequence : sequences) {
      items.push_back(
          trace->parameter({sequence.dtype(), sequence.shape().axes(1, sequence.rank())}));
    }
    const ScanResult step = body(carry_in, items);
    require(step.carry.size() == carry.size(), "scan: the body takes {} carries but returns {}",
            carry.size(), step.carry.size());
    output_count = count_of(step.outputs);
    // The gradient needs the carry that each step started with. Pruning drops it where unused.
    spec.body =
        std::make_shared<Graph>(trace->finish(joined({step.carry, step.outputs, carry_in})));
    append(inputs, trace->captured());
  }
  const TensorList outputs = emit_many(Op::Scan, inputs, spec);
  return {sublist(outputs, 0, spec.carries), sublist(outputs, spec.carries, output_count)};
}

}  // namespace lockstep
