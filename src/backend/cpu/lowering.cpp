#include "backend/cpu/lowering.h"

#include "backend/cpu/kernel.h"
#include "graph/passes/passes.h"
#include "graph/trace.h"
#include "lockstep/ops.h"

namespace lockstep::cpu {
namespace {

/// Each slice measures its squares from its own mean, so one pass over the batch gives both moments
/// and loses no digits.
TensorList normalize_in_one_pass(const Tensor& x, const NormalizeSpec& spec) {
  const Tensor own_means = emit(Op::SliceMean, {x}, spec.axes);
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
  return trace_function(graph.types(graph.parameters), [&](const TensorList& arguments) {
    return replay(graph, arguments, [&](const Node& node, const TensorList& inputs) {
      return gains(node) ? normalize_in_one_pass(inputs[0], node.get<NormalizeSpec>())
                         : copy_node(node, inputs);
    });
  });
}

/// Shorter rows would leave lanes empty, so their exponentials are better taken all in one run.
bool is_long_softmax(const Graph& graph, const Node& node) {
  constexpr int64_t kLeastColumns = 48;
  return node.op == Op::Softmax && graph.shape(node.output()).back() >= kLeastColumns;
}

}  // namespace

Graph lower_for_cpu(const Graph& graph, int urgent_results, int first_feed, int threads,
                    const SlicingLimits& limits) {
  BatchParameters batch{0, first_feed};
  for (int i = first_feed; i < count_of(graph.parameters) && batch.rows == 0; ++i) {
    const Shape& shape = graph.shape(graph.parameters[i]);
    if (!shape.empty()) batch.rows = shape[0];
  }
  const auto stays = [](const Graph& whole, const Node& node) {
    return rules_of(node.op).elementwise || node.op == Op::SliceMean ||
           is_long_softmax(whole, node) || has_lstm_kernel(whole, node);
  };
  const Graph plain =
      simplify_sums(expand_composites(with_moments_in_one_pass(graph, batch.rows, limits), stays));
  return prune(slice_batch(plain, batch, threads, limits), urgent_results);
}

}  // namespace lockstep::cpu
