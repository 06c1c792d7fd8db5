#include <cmath>
#include <limits>

#include "backend/cpu/kernels/strided_walk.h"
#include "backend/cpu/simd/vector_ops.h"

// Reductions that no fused kernel takes: over inner axes, or of integers.
namespace lockstep::cpu {
namespace {

template <class T>
void fold_line(bool summing, const T* source, T* target, StridedWalk::Axis axis) {
  // Wide enough that a long sum neither loses digits nor overflows.
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double, int64_t>;
  const auto combine = [&](Wide total, Wide value) {
    if (summing) return total + value;
    return value > total || std::isnan(value) ? value : total;
  };
  if (axis.target != 0) {
    for (int64_t i = 0; i < axis.size; ++i)
      target[i] = static_cast<T>(combine(target[i], source[i]));
    return;
  }
  Wide total = *target;
  for (int64_t i = 0; i < axis.size; ++i) total = combine(total, source[i]);
  *target = static_cast<T>(total);
}

StridedWalk reduction_walk(const Graph& graph, const Node& node) {
  const Shape& shape = graph.shape(node.inputs[0]);
  return {shape, strides_of(shape), broadcast_strides(graph.shape(node.output()), shape.rank())};
}

template <class T>
std::function<void(const Frame&)> make_reduction(const Graph& graph, const Node& node) {
  const StridedWalk walk = reduction_walk(graph, node);
  const bool summing = node.op == Op::ReduceSum;
  using Limits = std::numeric_limits<T>;
  const T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  return [=, count = graph.elements(node.output()),
          add_into = vector_ops().add_into](const Frame& frame) {
    T* const output = frame.at<T>(node.output());
    std::fill_n(output, count, summing ? 0 : lowest);
    walk.run(frame.pool, frame.at<T>(node.inputs[0]), output,
             [&](const T* source, T* target, StridedWalk::Axis axis) {
               if constexpr (std::is_floating_point_v<T>) {
                 if (summing && axis.target != 0) return add_into(target, source, axis.size);
               }
               fold_line(summing, source, target, axis);
             });
  };
}

}  // namespace

Kernel plan_reduction(const Graph& graph, const Node& node) {
  Kernel kernel = kernel_for(node);
  kernel.loops = {Loop::serial(memory_time(graph.elements(node.output()))),
                  reduction_walk(graph, node).loop()};
  kernel.run = is_float(graph.type(node.output()).dtype) ? make_reduction<float>(graph, node)
                                                         : make_reduction<int32_t>(graph, node);
  return kernel;
}

}  // namespace lockstep::cpu
