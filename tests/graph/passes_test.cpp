#include "graph/passes/passes.h"

#include "backend/reference/interpreter.h"
#include "support/op_cases.h"

namespace lockstep {
namespace {

TEST(Simplify, KeepsTheValuesOfRandomGraphs) {
  for (int seed = 1; seed < 60; seed += 2) {
    const RandomGraph random(seed);
    const Type type{DType::Float32, random.arguments[0].shape()};
    const Graph graph = trace_function({type, type}, random.function);
    const Graph simpler = simplify(graph);
    verify(simpler);
    EXPECT_LE(program_size(simpler), program_size(graph));
    EXPECT_TRUE(are_identical(reference::evaluate(simpler, random.arguments),
                              reference::evaluate(graph, random.arguments)))
        << "seed " << seed;
  }
}

TEST(Simplify, DropsIdentitiesRepeatsAndDeadCode) {
  const Graph graph =
      trace_function({{DType::Float32, {2, 3}}}, [](const TensorList& x) -> TensorList {
        sin(x[0]);
        return {exp(transpose(transpose(x[0])) * 1 + 0) + exp(x[0])};
      });
  EXPECT_EQ(to_string(simplify(graph)),
            "graph(%0) {\n"
            "  %0 = parameter() : float32(2, 3)\n"
            "  %1 = exp(%0) : float32(2, 3)\n"
            "  %2 = add(%1, %1) : float32(2, 3)\n"
            "  return %2\n"
            "}\n");
}

TEST(Simplify, FoldsScalarsAsFloat32Does) {
  const Graph graph = simplify(trace_function({}, [](const TensorList& /*x*/) -> TensorList {
    const Tensor tenth = constant(Array::full({}, 0.1));
    return {-(tenth / 3 + 1e4 - 1e4) * tenth};
  }));
  ASSERT_EQ(graph.nodes().size(), 1);
  const float rounded = 0.1F / 3 + 1e4F;
  EXPECT_EQ(graph.nodes()[0].get<Array>().item(), -(rounded - 1e4F) * 0.1F);
}

TEST(Prune, DropsTheUnusedCarriesAndOutputsOfALoop) {
  const Graph graph =
      prune(trace_function({{DType::Float32, {5}}}, [](const TensorList& x) -> TensorList {
        const auto body = [](const TensorList& carry, const TensorList& items) {
          return ScanResult{{carry[0] + items[0], carry[1] * 2}, {exp(carry[0])}};
        };
        return {scan(body, {zeros({}), zeros({})}, x).carry[0]};
      }));
  EXPECT_EQ(graph.nodes().back().outputs.size(), 1);
  EXPECT_THAT(to_string(graph),
              ::testing::Not(::testing::AnyOf(HasSubstr("exp"), HasSubstr("mul"))));
}

TEST(Verify, RefusesBrokenGraphs) {
  Graph graph;
  const ValueId x = graph.add_parameter({DType::Float32, {2}});
  const ValueId y = graph.add_parameter({DType::Float32, {3}});
  EXPECT_THAT(error_of([&] {
                graph.add(Op::Add, {x, y});
              }),
              HasSubstr("add: expected an operand of float32(2,), got float32(3,)"));
  graph.results = {7};
  EXPECT_THAT(error_of([&] { verify(graph); }), HasSubstr("%7 is not defined"));
  graph.parameters.pop_back();
  EXPECT_THAT(error_of([&] { verify(graph); }), HasSubstr("%1 is not listed"));
}

}  // namespace
}  // namespace lockstep
