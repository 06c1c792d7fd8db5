#include <set>

#include "backend/reference/interpreter.h"
#include "graph/passes/passes.h"
#include "support/op_cases.h"

namespace lockstep {
namespace {

Graph trace_case(const OpCase& op, const TracedFunction& function) {
  std::vector<Type> types;
  for (const Shape& shape : op.shapes) types.push_back({DType::Float64, shape});
  return trace_function(types, function);
}

TEST(Gradients, MatchFiniteDifferences) {
  for (const OpCase& op : op_cases()) {
    const std::vector<Array> at = op.arguments(DType::Float64);
    const std::vector<Array> derived = reference::evaluate(
        trace_case(op, [&](const TensorList& x) { return gradients(op.scalar(x), x); }), at);
    const Graph scalar = decompose_all(
        trace_case(op, [&](const TensorList& x) -> TensorList { return {op.scalar(x)}; }));
    for (size_t input = 0; input < at.size(); ++input) {
      std::vector<double> slopes;
      for (double& value : std::span(at[input].data<double>(), at[input].size())) {
        constexpr double kStep = 1e-6;
        const double middle = std::exchange(value, value + kStep);
        const double above = reference::interpret(scalar, at)[0].item();
        value = middle - kStep;
        slopes.push_back((above - reference::interpret(scalar, at)[0].item()) / (2 * kStep));
        value = middle;
      }
      EXPECT_TRUE(are_close(derived[input], Array(slopes, at[input].shape()), 1e-6, 1))
          << op.name << ", input " << input;
    }
  }
}

TEST(Gradients, TheCasesUseEveryOp) {
  // Only passes emit the first three, after differentiation. An assign needs a variable in a body,
  // and a shortcut needs float32.
  std::set<Op> used = {Op::ReplicaId, Op::AllReduce, Op::AllGather, Op::ReduceScatter,
                       Op::Private,   Op::Assign,    Op::Shortcut};
  for (const OpCase& op : op_cases()) {
    const Graph graph = trace_case(op, [&](const TensorList& x) { return op.with_gradients(x); });
    const Graph half_way = expand_composites(graph, [](const Graph& /*graph*/, const Node& node) {
      return node.op == Op::Lstm || node.op == Op::LstmGrad;
    });
    for (const Graph& form : {graph, half_way, decompose_all(graph)}) {
      has_node(form, [&](const Graph& /*graph*/, const Node& node) {
        used.insert(node.op);
        return false;
      });
    }
  }
  for (int op = 0; op < static_cast<int>(Op::Count); ++op)
    EXPECT_TRUE(used.contains(static_cast<Op>(op))) << rules_of(static_cast<Op>(op)).name;
}

TEST(Gradients, StopWhereTold) {
  const auto function = [](const TensorList& x) {
    return gradients(x[0] * stop_gradient(x[0]), x);
  };
  EXPECT_TRUE(are_identical(run_function({}, function, {floats({3}), floats({1})}),
                            {floats({3}), floats({0})}));
}

TEST(Ops, RefuseShapesThatDoNotFit) {
  const auto failure = [](const TracedFunction& function) {
    return error_of([&] {
      trace_function({{DType::Float32, {2, 3}}, {DType::Float32, {4, 5}}}, function);
    });
  };
  using In = const TensorList&;
  EXPECT_THAT(failure([](In x) -> TensorList { return {x[0] + x[1]}; }),
              HasSubstr("(2, 3) and (4, 5) do not broadcast"));
  EXPECT_THAT(failure([](In x) -> TensorList { return {matmul(x[0], x[1])}; }),
              HasSubstr("cannot multiply (2, 3) by (4, 5)"));
  EXPECT_THAT(failure([](In x) -> TensorList {
                return {reshape(x[0], {4, -1})};
              }),
              HasSubstr("cannot reshape (2, 3)"));
  EXPECT_THAT(failure([](In x) -> TensorList { return {sum(x[0], {2})}; }),
              HasSubstr("axis 2 does not exist"));
  EXPECT_THAT(failure([](In x) {
                return scan([&](In, In) { return ScanResult{{x[1]}}; }, {x[0]}, {x[1]}).carry;
              }),
              HasSubstr("carry 0 enters the body as float32(2, 3)"));
}

}  // namespace
}  // namespace lockstep
