#pragma once

#include <optional>

#include "graph/graph.h"

// Which axes of an op's operands run along which axes of its outputs. Whatever cuts an op into
// parts reads this: for replicas, for slices of the batch and for threads.
namespace lockstep {

/// An axis that some operands and outputs have in common. Cut those operands alike along it, and
/// give the others whole: the op then gives the matching part of each output that has the axis, and
/// of each other output a partial result.
struct SharedAxis {
  static constexpr int kNone = -1;

  /// For each operand and each output, which of its axes it is.
  Axes inputs;
  Axes outputs;
  /// What joins partial results: ReduceSum or ReduceMax. An op with one summed output is linear
  /// in the first operand that is cut.
  Op combine = Op::ReduceSum;
  /// Set for an op that cuts or joins along the axis itself. Its operands may be cut only alike
  /// within each block of `block` positions, leaving `kept`. This gives the attributes for that, or
  /// nothing if the op does not keep to whole blocks.
  std::function<std::optional<Attributes>(int64_t block, int64_t kept)> in_blocks{};

  bool reduces() const { return contains(outputs, kNone); }
};

/// Along any other axis, the op needs its operands whole.
using AxisRule = std::vector<SharedAxis>;

AxisRule axis_rule(const Graph& graph, const Node& node);

/// The one that is the first axis of every value that has it, if an operand does. Its parts lie one
/// after another in memory.
std::optional<SharedAxis> shared_first_axis(const Graph& graph, const Node& node);

/// The attributes of a node for the part of it whose output has this shape.
inline Attributes attributes_for_part(const Node& node, const Shape& output) {
  return std::holds_alternative<Shape>(node.attributes) ? output : node.attributes;
}

}  // namespace lockstep
