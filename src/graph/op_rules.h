#pragma once

#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "lockstep/tensor.h"

namespace lockstep {

using TensorList = std::vector<Tensor>;

/// What a gradient rule sees of one node.
struct Backward {
  const Node& node;
  TensorList inputs;
  TensorList outputs;
  /// One for each output; undefined where nothing flows back.
  TensorList cotangents;

  const Tensor& x() const { return inputs[0]; }
  const Tensor& y() const { return outputs[0]; }
  const Tensor& dy() const { return cotangents[0]; }
};

struct OpRules {
  Op op = Op::Count;
  std::string_view name{};
  /// The types of the outputs. Throws if the operands do not fit.
  std::vector<Type> (*infer)(const std::vector<Type>& inputs,
                             const Attributes& attributes) = nullptr;
  /// A cotangent for each input; missing or undefined ones are zero. Null if the op has no
  /// derivative.
  TensorList (*gradient)(const Backward& backward) = nullptr;
  /// The outputs, from simpler ops. Null for primitives.
  TensorList (*decompose)(const TensorList& inputs, const Attributes& attributes) = nullptr;
  bool elementwise = false;
};

/// Defined in ops/, where each family of ops keeps its rules.
const OpRules& rules_of(Op op);

}  // namespace lockstep
