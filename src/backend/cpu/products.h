#pragma once

#include "graph/graph.h"

// How matmuls and convolutions are prepared for their kernels.
namespace lockstep::cpu {

constexpr bool is_convolution(Op op) {
  return op == Op::Conv || op == Op::ConvInputGrad || op == Op::ConvKernelGrad;
}

/// Whether the convolution is a matmul of pixels by channels.
bool is_pointwise(const Window& window);

/// A matmul reads a transposed operand in place, and makes a transposed result by swapping them.
Graph with_transposes_in_matmuls(const Graph& graph);

/// Whether it is a product of bfloat16 that a kernel takes as it is. Others are widened first.
bool has_bfloat16_kernel(const Graph& graph, const Node& node);

/// Lets those products read float32 weights, which they round as they pack them. A weight's
/// gradient of up to `largest_sum` elements stays float32, so that it can be summed in parts.
Graph with_mixed_products(const Graph& graph, int64_t largest_sum);

/// The op that such a mixed product stands for, whatever the dtypes. Any other node as it is.
Node unwrapped(const Node& node);

}  // namespace lockstep::cpu
