#pragma once

#include <cstdint>

namespace lockstep {

/// Operands of an elementwise op have one shape and, unless noted, one dtype.
enum class Op : std::uint8_t {
  Parameter,
  Constant,
  Iota,  // One axis.

  // Elementwise.
  Convert,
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
  Div,
  Rem,
  Pow,
  Max,
  Min,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,  // Integers wrap, and shift in zeros.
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
  Gather,      // (table, indices): rows, with the indices clamped.
  ScatterAdd,  // (rows, indices): its adjoint.

  // Reduced axes stay, with size 1.
  ReduceSum,
  ReduceMax,

  MatMul,          // Leading axes are equal.
  Conv,            // (x, kernel)
  ConvInputGrad,   // (dy, kernel)
  ConvKernelGrad,  // (x, dy)
  MaxPool,
  MaxPoolGrad,  // (x, y, dy): the first largest value of each window takes the gradient.
  Scan,

  ReplicaId,
  AllReduce,  // The sum of each operand over all replicas.

  Sliced,

  // Composites: a back end runs them or has them decomposed.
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
  SliceMean,  // For each row, the mean over the axes, axis 0 included, of the slice that it is in.

  Count,
};

}  // namespace lockstep
