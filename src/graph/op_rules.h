#pragma once

#include <string_view>
#include <vector>

#include "graph/axis_rule.h"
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
  /// For each input, whether its cotangent is wanted. Others may be given, and are dropped.
  std::vector<bool> wanted;

  const Tensor& x() const { return inputs[0]; }
  const Tensor& y() const { return outputs[0]; }
  const Tensor& dy() const { return cotangents[0]; }
};

/// What an axis rule sees of one node.
struct Signature {
  Types inputs;
  Types outputs;
  const Attributes& attributes;

  template <class T>
  const T& get() const {
    return std::get<T>(attributes);
  }
};

/// The first four have no default, so that an op without one of them does not build.
struct OpRules {
  Op op;
  std::string_view name;
  /// The types of the outputs. Throws if the operands do not fit.
  Types (*infer)(const Types& inputs, const Attributes& attributes);
  AxisRule (*axes)(const Signature& signature);
  /// A cotangent for each input; missing or undefined ones are zero. Without this, a composite has
  /// the gradient of its decomposition, and a primitive has none.
  TensorList (*gradient)(const Backward& backward) = nullptr;
  /// The outputs, from simpler ops. Null for primitives.
  TensorList (*decompose)(const TensorList& inputs, const Attributes& attributes) = nullptr;
  /// The output if an operand is empty, unless that is zeros. Back ends never see such a node.
  Tensor (*on_empty)(const TensorList& inputs, const Type& output,
                     const Attributes& attributes) = nullptr;
  bool elementwise = false;
};

/// Defined in ops/, where each family of ops keeps its rules.
const OpRules& rules_of(Op op);
/// The shape rule, with the op's name in its errors.
Types infer_types(Op op, const Types& inputs, const Attributes& attributes);
std::string_view name_of(const Node& node);

/// The attribute of an Op::Private: an op that one back end makes, and no other code knows.
class PrivateOp {
 public:
  virtual ~PrivateOp() = default;

  virtual std::string_view name() const = 0;
  virtual std::string describe() const = 0;
  virtual Types infer(const Types& inputs) const = 0;
  virtual AxisRule axes(const Signature& signature) const = 0;
  /// A graph to print under the node, or null.
  virtual const Graph* shown() const { return nullptr; }
};

}  // namespace lockstep
