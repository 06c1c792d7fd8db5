#pragma once

#include <vector>

#include "backend/replica_group.h"
#include "graph/graph.h"

// The oracle. Every value is held as doubles and rounded to its dtype after each op, and every op
// is the plainest loop that computes it.
namespace lockstep::reference {

struct Value {
  Shape shape;
  std::vector<double> numbers;

  static Value filled(const Shape& shape, double number) {
    return {shape, std::vector<double>(shape.elements(), number)};
  }
};
using Values = std::vector<Value>;

/// Runs a graph, with its composites decomposed.
std::vector<Array> evaluate(const Graph& graph, const std::vector<Array>& arguments);
/// Runs a graph of primitives.
std::vector<Array> interpret(const Graph& graph, const std::vector<Array>& arguments,
                             const ReplicaGroup::Member& replica = {});

double apply_elementwise(Op op, DType dtype, double a, double b, double c);
double round_to(DType dtype, double number);
Value apply_movement(const Node& node, const Values& inputs, const Shape& shape);
Value apply_contraction(const Node& node, const Values& inputs, const Shape& shape);

}  // namespace lockstep::reference
