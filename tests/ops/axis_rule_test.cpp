#include <set>

#include "backend/reference/interpreter.h"
#include "graph/passes/passes.h"
#include "lockstep/ops.h"
#include "support/op_cases.h"

namespace lockstep {
namespace {

/// The node on two halves of a shared axis, joined again as its rule says.
TensorList by_halves(const Graph& graph, const Node& node, const SharedAxis& shared,
                     const TensorList& inputs) {
  std::array<TensorList, 2> halves;
  Shape shape = graph.shape(node.output());
  if (shared.outputs[0] != SharedAxis::kNone) shape[shared.outputs[0]] /= 2;
  for (int half = 0; half < 2; ++half) {
    TensorList parts = inputs;
    for (size_t i = 0; i < parts.size(); ++i) {
      if (shared.inputs[i] != SharedAxis::kNone)
        parts[i] = split(parts[i], 2, shared.inputs[i])[half];
    }
    halves[half] = emit_many(node.op, parts, attributes_for_part(node, shape));
  }
  TensorList outputs;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const auto& [a, b] = std::tie(halves[0][i], halves[1][i]);
    if (shared.outputs[i] != SharedAxis::kNone) {
      outputs.push_back(concatenate({a, b}, shared.outputs[i]));
    } else {
      outputs.push_back(shared.combine == Op::ReduceSum ? a + b : maximum(a, b));
    }
  }
  return outputs;
}

bool has_even_sizes(const Graph& graph, const std::vector<ValueId>& values, const Axes& axes) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (axes[i] != SharedAxis::kNone && graph.shape(values[i])[axes[i]] % 2 != 0) return false;
  }
  return true;
}

TEST(AxisRules, CuttingAnOpAlongThemChangesNothing) {
  std::set<Op> cut;
  for (const OpCase& op : op_cases()) {
    Types types;
    for (const Shape& shape : op.shapes) types.push_back({DType::Float64, shape});
    const Graph whole = inline_calls(
        trace_function(types, [&](const TensorList& x) { return op.with_gradients(x); }));
    const std::vector<Array> arguments = op.arguments(DType::Float64);
    const std::vector<Array> expected = reference::evaluate(whole, arguments);
    for (const Graph& graph : {whole, decompose_all(whole)}) {
      for (size_t choice = 0; choice < 4; ++choice) {
        const Graph halved = rewrite_nodes(graph, [&](const Node& node, const TensorList& inputs) {
          AxisRule rule = axis_rule(graph, node);
          std::erase_if(rule, [&](const SharedAxis& shared) {
            return shared.in_blocks || !has_even_sizes(graph, node.inputs, shared.inputs) ||
                   !has_even_sizes(graph, node.outputs, shared.outputs);
          });
          if (rule.empty()) return copy_node(node, inputs);
          cut.insert(node.op);
          return by_halves(graph, node, rule[choice % rule.size()], inputs);
        });
        EXPECT_TRUE(are_close(reference::evaluate(halved, arguments), expected, 1e-12, 1))
            << op.name;
      }
    }
  }
  // The elementwise ops share one rule, and those from Scan to Private have no axes of their own.
  for (int number = static_cast<int>(Op::Select); number < static_cast<int>(Op::Count); ++number) {
    const auto op = static_cast<Op>(number);
    const bool is_inside_another = op == Op::Lstm || op == Op::LstmGrad;
    if ((op >= Op::Scan && op <= Op::Threefry) || is_inside_another) continue;
    EXPECT_TRUE(cut.contains(op)) << rules_of(op).name;
  }
}

TEST(Promotion, IsSymmetricAndLosesNoInteger) {
  for (int i = 0; i <= static_cast<int>(DType::Float64); ++i) {
    for (int j = 0; j <= static_cast<int>(DType::Float64); ++j) {
      const auto a = static_cast<DType>(i);
      const DType met = promote(a, static_cast<DType>(j));
      EXPECT_EQ(met, promote(static_cast<DType>(j), a));
      EXPECT_EQ(met, promote(met, a));
      if (!is_integer(a) || !is_integer(met)) continue;
      EXPECT_TRUE(holds(met, lowest_of(a).item()));
      EXPECT_TRUE(size_of(met) > size_of(a) || met == a);
    }
  }
}

}  // namespace
}  // namespace lockstep
