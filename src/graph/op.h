#pragma once

#include <functional>
#include <memory>
#include <variant>

#include "graph/type.h"
#include "graph/window.h"

// The vocabulary of the IR: the ops, and the attributes that they take. Their rules are in ops/.
namespace lockstep {

class Graph;
class PrivateOp;
class Tensor;

/// Operands of an elementwise op have one shape and, unless noted, one dtype.
enum class Op : std::uint8_t {
  Parameter,
  Constant,
  Iota,  // One axis.

  // Elementwise.
  Convert,
  Bitcast,
  StopGradient,
  Neg,
  Abs,
  Sign,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sqrt,
  Rsqrt,
  Sin,
  Cos,
  Tanh,
  Sigmoid,
  Erf,
  Floor,
  Round,
  Add,
  Sub,
  Mul,
  Div,  // Integers round towards zero.
  Rem,
  Pow,
  Atan2,
  Max,
  Min,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,  // Both shift in zeros, by less than the width.
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Select,

  // Moving data.
  Reshape,
  Broadcast,  // From a scalar, or along axes of size 1.
  Transpose,
  Reverse,
  Slice,
  Pad,
  Concat,

  // Indices and starts are int32, and clamped.
  Gather,         // (table, indices)
  ScatterAdd,     // (rows, indices): its adjoint.
  ScatterMax,     // Likewise, from the lowest value.
  DynamicSlice,   // (x, starts...)
  DynamicUpdate,  // (x, update, starts...)

  ArgSort,  // Along the last axis, and stable. NaN is the largest value.
  CumSum,

  // Reduced axes stay, with size 1.
  ReduceSum,
  ReduceMax,

  MatMul,          // Leading axes are equal.
  Conv,            // (x, kernel)
  ConvInputGrad,   // (dy, kernel)
  ConvKernelGrad,  // (x, dy)
  MaxPool,
  MaxPoolGrad,  // (x, y, dy): the first largest value of each window takes the gradient.

  // With bodies.
  Scan,
  While,
  Cond,
  Remat,           // A composite.
  CustomGradient,  // A composite.

  ReplicaId,
  AllReduce,  // The sum of each operand over all replicas.
  AllGather,  // (part[, after]): all replicas' parts along the first axis, once `after` is known.
  ReduceScatter,  // A replica's own rows of the sum over all replicas.

  Private,

  // Composites: a back end runs them or has them decomposed.
  Assign,     // Elementwise (old, new): the new value, whose gradient goes to the old.
  Shortcut,   // Elementwise (long way, short way): two ways to one value. See autodiff.cpp.
  Relu,       // Elementwise.
  Gelu,       // Elementwise.
  GeluSlope,  // Elementwise: its derivative.
  Threefry,   // Elementwise (key0, key1, counter0, counter1).
  Softmax,
  LogSoftmax,  // Over the last axis.
  Normalize,
  LstmLayer,
  LstmLayerGrad,
  Lstm,
  LstmGrad,
  Attention,  // ops/attention.h lists the operands of these two.
  AttentionGrad,

  Count,
};

inline bool is_collective(Op op) {
  return op == Op::AllReduce || op == Op::AllGather || op == Op::ReduceScatter;
}

struct SliceSpec {
  int axis = 0;
  int64_t start = 0;
  int64_t count = 0;
  int64_t step = 1;

  std::string describe() const {
    return text("axis {}, start {}, count {}, step {}", axis, start, count, step);
  }
};

/// The adjoint of a slice: zeros of `size` along the axis, with the operand at start + i * step.
struct PadSpec {
  int axis = 0;
  int64_t start = 0;
  int64_t size = 0;
  int64_t step = 1;

  std::string describe() const {
    return text("axis {}, start {}, size {}, step {}", axis, start, size, step);
  }
};

/// The table and the indices share their first `batch_axes`. In the rows, the other axes of the
/// indices stand in the place of the table's `axis`, which has `size` positions.
struct LookupSpec {
  int axis = 0;
  int batch_axes = 0;
  int64_t size = 0;

  std::string describe() const {
    return text("axis {} of {}, {} batch axes", axis, size, batch_axes);
  }
};

/// A block with a start and a size along each of `axes`, and all of the other axes.
struct BlockSpec {
  Axes axes;
  Shape sizes;

  std::string describe() const { return text("axes {}, sizes {}", join(axes, " "), sizes); }
};

struct SortSpec {
  /// How many of the first positions are wanted.
  int64_t count = 0;
  bool descending = false;

  std::string describe() const { return text("{} {}", count, descending ? "largest" : "least"); }
};

struct MatMulSpec {
  bool transpose_a = false;
  bool transpose_b = false;

  std::string describe() const {
    return text("a{} b{}", transpose_a ? "'" : "", transpose_b ? "'" : "");
  }
};

struct NormalizeSpec {
  Axes axes;
  double epsilon = 0;

  std::string describe() const { return text("axes {}, epsilon {}", join(axes, " "), epsilon); }
};

struct AttentionSpec {
  /// Of the scores, before the bias.
  double scale = 1;
  /// Of the result.
  double gain = 1;
  /// The share of the weights that become 0. The others stay as they are.
  double dropout = 0;
  int bounds = 0;
  bool has_mask = false;
  bool has_bias = false;
  /// Whether a query that sees no key attends to all alike, rather than to none.
  bool averages = false;
  bool has_bias_gradient = false;

  std::string describe() const {
    return text("scale {}, gain {}, dropout {}, {} bounds{}{}{}{}", scale, gain, dropout, bounds,
                has_mask ? ", mask" : "", has_bias ? ", bias" : "", averages ? ", averages" : "",
                has_bias_gradient ? ", bias gradient" : "");
  }
};

/// Every op with bodies. Each body has a parameter for each operand and a result for each output.
///
/// A loop's operands are carries, sequences, and then values that stay the same. Its first results
/// replace the carries, and the others are stacked.
struct BodySpec {
  std::vector<std::shared_ptr<const Graph>> bodies;
  int carries = 0;
  int sequences = 0;
  /// The steps of a Scan; or the most that a While takes, if that is known.
  int64_t length = 0;
  bool reverse = false;
  /// The operand that says whether a While goes on, or a Cond takes its first body.
  int predicate = -1;
  /// Whether the loop is there to save memory, so that a back end should copy no weight for it.
  bool saves_memory = false;
  /// The operands that the op leaves alone: a Remat's weights, which are in memory anyway, and
  /// those that a CustomGradient only uses.
  std::vector<bool> is_implicit{};
  /// Of a CustomGradient: its operands' cotangents, from its outputs and theirs. It takes the
  /// cotangents that it has dealt with out of the list.
  std::function<std::vector<Tensor>(const std::vector<Tensor>&, std::vector<Tensor>&)> backward{};

  const Graph& body() const { return *bodies.front(); }
  bool is_sequence(int operand) const {
    return operand >= carries && operand < carries + sequences;
  }
  std::string describe() const {
    return text("carries {}, sequences {}, length {}{}{}", carries, sequences, length,
                reverse ? ", reverse" : "", predicate < 0 ? "" : text(", predicate {}", predicate));
  }
};

/// A Shape is always that of the output.
using Attributes = std::variant<std::monostate, Type, DType, Shape, Axes, Array, SliceSpec, PadSpec,
                                LookupSpec, BlockSpec, SortSpec, MatMulSpec, Window, NormalizeSpec,
                                AttentionSpec, BodySpec, std::shared_ptr<const PrivateOp>>;

/// Complete, except for the values of a large constant and for bodies.
std::string describe(const Attributes& attributes);

}  // namespace lockstep
