#include "backend/cpu/lowering.h"

#include "backend/cpu/fusion.h"
#include "backend/cpu/products.h"
#include "backend/cpu/slicing/sliced_ops.h"
#include "graph/passes/passes.h"
#include "graph/trace.h"
#include "lockstep/ops.h"
#include "ops/attention.h"

namespace lockstep::cpu {
namespace {

/// Whether the node does arithmetic on float16 or bfloat16 for which no kernel takes them as they
/// are.
bool computes_in_halves(const Graph& graph, const Node& node) {
  using enum Op;
  constexpr std::array kMovers = {Convert,   Bitcast,      Select,        Reshape,  Broadcast,
                                  Transpose, Reverse,      Slice,         Pad,      Concat,
                                  Gather,    DynamicSlice, DynamicUpdate, AllGather};
  return node.bodies() == nullptr && !contains(kMovers, node.op) &&
         std::ranges::any_of(node.inputs,
                             [&](ValueId x) { return is_half(graph.type(x).dtype); }) &&
         !is_tuned_elementwise(graph, node) && !has_bfloat16_kernel(graph, node);
}

/// Such a node runs in float32, and its results are rounded.
Graph with_halves_widened(const Graph& graph) {
  if (!has_node(graph, computes_in_halves)) return graph;
  return rewrite_nodes(graph, [&](const Node& node, TensorList inputs) {
    if (!computes_in_halves(graph, node))
      return emit_many(node.op, inputs, with_bodies(node, with_halves_widened));
    for (Tensor& input : inputs) {
      if (is_half(input.dtype())) input = cast(input, DType::Float32);
    }
    TensorList outputs = copy_node(node, inputs);
    for (size_t i = 0; i < outputs.size(); ++i)
      outputs[i] = cast(outputs[i], graph.type(node.outputs[i]).dtype);
    return outputs;
  });
}

/// Each slice measures its squares from its own mean, so one pass over the batch gives both moments
/// and loses no digits.
TensorList normalize_in_one_pass(const Tensor& x, const NormalizeSpec& spec) {
  const Tensor own_means = emit(Op::Private, {x}, private_op<SliceMean>(spec.axes));
  const Tensor within = mean(square(x - own_means), spec.axes, true);
  // With the rows on another axis, what follows stays out of the slices.
  const Tensor means = reshape(own_means, {1, x.dim(0), -1});
  const Tensor average = mean(means, {1}, true);
  const Tensor between = mean(square(means - average), {1}, true);
  const Tensor center = reshape(average, within.shape());
  const Tensor variance = within + reshape(between, within.shape());
  return {(x - center) * rsqrt(variance + spec.epsilon), center, variance};
}

Graph with_moments_in_one_pass(const Graph& graph, int64_t rows, const SlicingLimits& limits) {
  const auto gains = [&](const Node& node) {
    return node.op == Op::Normalize && contains(node.get<NormalizeSpec>().axes, 0) &&
           node.get<NormalizeSpec>().axes.size() > 1 && graph.shape(node.inputs[0])[0] == rows &&
           graph.elements(node.inputs[0]) >= limits.least_elements;
  };
  if (rows < limits.least_slices || std::ranges::none_of(graph.nodes(), gains)) return graph;
  return rewrite_nodes(graph, [&](const Node& node, const TensorList& inputs) {
    return gains(node) ? normalize_in_one_pass(inputs[0], node.get<NormalizeSpec>())
                       : copy_node(node, inputs);
  });
}

/// Shorter rows would leave lanes empty, so their exponentials are better taken all in one run.
bool is_long_softmax(const Graph& graph, const Node& node) {
  constexpr int64_t kLeastColumns = 48;
  return node.op == Op::Softmax && graph.shape(node.output()).back() >= kLeastColumns;
}

/// A few keys would leave most of a tile empty, and their scores take little memory.
bool has_attention_kernel(const Graph& graph, const Node& node) {
  constexpr int64_t kLeastKeys = 32;
  return std::holds_alternative<AttentionSpec>(node.attributes) &&
         graph.shape(node.inputs[AttentionInput::kKey])[1] >= kLeastKeys;
}

}  // namespace

Graph lower_for_cpu(const Graph& graph, int urgent_results, int first_feed,
                    const SlicingLimits& limits) {
  BatchParameters batch{0, first_feed};
  for (int i = first_feed; i < count_of(graph.parameters) && batch.rows == 0; ++i) {
    const Shape& shape = graph.shape(graph.parameters[i]);
    if (!shape.empty()) batch.rows = shape[0];
  }
  const auto stays = [](const Graph& whole, const Node& node) {
    return whole.type(node.output()).dtype != DType::Float64 &&
           (is_tuned_elementwise(whole, node) || is_long_softmax(whole, node) ||
            has_lstm_kernel(whole, node) || has_attention_kernel(whole, node));
  };
  const Graph plain = simplify_sums(expand_composites(
      with_moments_in_one_pass(with_halves_widened(graph), batch.rows, limits), stays));
  const Graph mixed = with_mixed_products(chunk_large_logits(with_transposes_in_matmuls(plain)),
                                          limits.largest_sum);
  return prune(slice_batch(mixed, batch, limits), urgent_results);
}

}  // namespace lockstep::cpu
