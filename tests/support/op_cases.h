#pragma once

#include "support/testing.h"

namespace lockstep {

/// A use of some ops, on inputs of the given shapes.
struct OpCase {
  std::string name;
  std::vector<Shape> shapes;
  TracedFunction function;

  /// Seeded, and away from the kinks of relu, abs and the like.
  std::vector<Array> arguments(DType dtype) const;
  /// A scalar to which every float output contributes with its own weights.
  Tensor scalar(const TensorList& inputs) const;
  /// The outputs, then the gradients of `scalar`.
  TensorList with_gradients(const TensorList& inputs) const;
};

/// Those for indexing, attention, control flow and gradients of gradients.
std::vector<OpCase> general_op_cases();
/// Together these use every op.
const std::vector<OpCase>& op_cases();

/// A random chain of ops over random shapes, with its gradients.
struct RandomGraph {
  explicit RandomGraph(int seed);

  std::vector<Array> arguments;
  TracedFunction function;
};

}  // namespace lockstep
