#pragma once

#include "graph/op_rules.h"

// The recurrence of an LSTM with sigmoid gates and tanh. The products with the input, and the
// weight gradients, are plain matmuls outside it, so rows of the batch never meet here.
// Sequences are (batch, time, features), and gates are ordered input, forget, cell, output.
namespace lockstep {

/// Op::Lstm's operands. The mask is optional.
struct LstmInput {
  enum : std::uint8_t { kProjected, kRecurrent, kFirstH, kFirstC, kMask };
};
struct LstmOutput {
  enum : std::uint8_t { kSequence, kLastH, kLastC, kHBefore, kCBefore, kGates };
};

/// Op::LstmGrad's operands. The cotangent of the sequence and the mask may follow, in that order.
struct LstmGradInput {
  enum : std::uint8_t { kGates, kCBefore, kRecurrent, kLastH, kLastC, kOptional };

  explicit LstmGradInput(const std::vector<Type>& inputs);
  int sequence = -1;
  int mask = -1;
};
struct LstmGradOutput {
  enum : std::uint8_t { kProjected, kFirstH, kFirstC };
};

/// Op::LstmLayer is the recurrence with those matmuls, and has its outputs. The mask is optional.
struct LstmLayerInput {
  enum : std::uint8_t { kX, kKernel, kBias, kRecurrent, kFirstH, kFirstC, kMask };
};
/// Op::LstmGrad's operands start at kInner. The outputs are the cotangents of the layer's operands.
struct LstmLayerGradInput {
  enum : std::uint8_t { kX, kKernel, kHBefore, kInner };
};

/// Decomposes the layers so that their matmuls see time first, as a loop does. The transposes of
/// the large sequences then cancel.
Graph with_time_major_lstms(const Graph& graph);

struct LstmWeights {
  Tensor kernel;
  /// May be undefined.
  Tensor bias;
  Tensor recurrent;
};

/// The sequence of h, then the last h and c. A step whose mask is false keeps its state.
TensorList lstm(const Tensor& x, const LstmWeights& weights, const Tensor& h, const Tensor& c,
                const Tensor& mask);

}  // namespace lockstep
