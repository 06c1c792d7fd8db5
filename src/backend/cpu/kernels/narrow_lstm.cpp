#include "backend/cpu/simd/narrow_lstm.h"

#include <numeric>

#include "backend/cpu/kernel.h"
#include "backend/cpu/select_kernels.h"
#include "ops/lstm.h"

namespace lockstep::cpu {
namespace {

/// A task takes a block of rows through the whole layer.
class NarrowBlocks {
 public:
  NarrowBlocks(const Graph& graph, const Node& node)
      : batch(graph.shape(node.inputs[0])[0]),
        count(ceil_div(batch, ops.block_rows)),
        sizes{.time = graph.shape(node.inputs[0])[1],
              .features = graph.shape(node.inputs[0])[2],
              .units = graph.shape(node.inputs[1])[1] / 4} {
    for (const ValueId output : node.outputs)
      read_outputs.push_back(is_read(graph, output) ? output : -1);
  }

  int64_t weights() const { return sizes.inputs() * 4 * sizes.units; }

  /// Calls `action(index, block, rows_of, scratch)`, where `rows_of(value, width)` finds the
  /// block's rows.
  template <class Action>
  void for_each(const Frame& frame, const Action& action) const {
    frame.pool.run(count, batch * sizes.time * weights() >= kProductsWorthSharing,
                   [&](int64_t index, float* scratch) {
                     NarrowLstm block = sizes;
                     block.rows = std::min(ops.block_rows, batch - index * ops.block_rows);
                     const auto rows_of = [&](ValueId value, int64_t width) {
                       return value >= 0 ? frame.at(value) + index * ops.block_rows * width
                                         : nullptr;
                     };
                     action(index, block, rows_of, scratch);
                   });
  }

  const NarrowLstmOps& ops = *narrow_lstm_ops();
  int64_t batch, count;
  NarrowLstm sizes;
  /// -1 for those that nothing reads.
  std::vector<ValueId> read_outputs;
};

ValueId unless_zero(const Graph& graph, ValueId value) {
  const std::optional<Array> known = known_value(graph, value);
  return known && std::ranges::count(known->to_vector(), 0) == known->size() ? -1 : value;
}

std::function<void(const Frame&)> narrow_forward_of(const NarrowBlocks& blocks, const Graph& graph,
                                                    const Node& node) {
  using In = LstmLayerInput;
  using Out = LstmOutput;
  const ValueId mask = node.inputs.size() > In::kMask ? node.inputs[In::kMask] : -1;
  const ValueId first_h = unless_zero(graph, node.inputs[In::kFirstH]);
  const ValueId first_c = unless_zero(graph, node.inputs[In::kFirstC]);
  return [=, in = node.inputs, out = node.outputs](const Frame& frame) {
    blocks.for_each(
        frame, [&](int64_t /*index*/, NarrowLstm& block, const auto& rows_of, float* scratch) {
          const int64_t states = block.time * block.units;
          block.x = rows_of(in[In::kX], block.time * block.features);
          block.kernel = frame.at(in[In::kKernel]);
          block.recurrent = frame.at(in[In::kRecurrent]);
          block.mask = reinterpret_cast<const int32_t*>(rows_of(mask, block.time));
          block.h_before = rows_of(out[Out::kHBefore], states);
          block.c_before = rows_of(out[Out::kCBefore], states);
          block.gates = rows_of(out[Out::kGates], 4 * states);
          const std::vector<ValueId>& read = blocks.read_outputs;
          blocks.ops.forward(
              block,
              {frame.at(in[In::kBias]), rows_of(first_h, block.units),
               rows_of(first_c, block.units), rows_of(read[Out::kSequence], states),
               rows_of(read[Out::kLastH], block.units), rows_of(read[Out::kLastC], block.units)},
              scratch);
        });
  };
}

// Each block sums the weights' gradients on its own, as kernel, bias and recurrent kernel.
std::function<void(const Frame&)> narrow_backward_of(const NarrowBlocks& blocks, const Graph& graph,
                                                     const Node& node) {
  using In = LstmLayerGradInput;
  using Inner = LstmGradInput;
  using Out = LstmLayerInput;
  const std::vector inner(node.inputs.begin() + In::kInner, node.inputs.end());
  const Inner optional(graph.types(inner));
  const ValueId mask = optional.mask >= 0 ? inner[optional.mask] : -1;
  const ValueId sequence = optional.sequence >= 0 ? inner[optional.sequence] : -1;
  const ValueId last_h = unless_zero(graph, inner[Inner::kLastH]);
  const ValueId last_c = unless_zero(graph, inner[Inner::kLastC]);
  const ValueId saved = inner[Inner::kGates];
  const bool may_overwrite_gates =
      graph.producer(saved).op == Op::LstmLayer && count_readers(graph, saved) == 1;
  const int64_t gates = 4 * blocks.sizes.units;
  const std::array sizes = {blocks.sizes.features * gates, gates, blocks.sizes.units * gates};
  return [=, in = node.inputs, out = node.outputs](const Frame& frame) {
    const auto sums_of = [&](int weight, int64_t index) {
      if (blocks.count == 1) return frame.at(out[Out::kKernel + weight]);
      return frame.scratch +
             std::accumulate(sizes.begin(), sizes.begin() + weight, int64_t{0}) * blocks.count +
             index * sizes[weight];
    };
    blocks.for_each(frame, [&](int64_t index, NarrowLstm& block, const auto& rows_of,
                               float* scratch) {
      const int64_t states = block.time * block.units;
      block.x = rows_of(in[In::kX], block.time * block.features);
      block.kernel = frame.at(in[In::kKernel]);
      block.recurrent = frame.at(inner[Inner::kRecurrent]);
      block.mask = reinterpret_cast<const int32_t*>(rows_of(mask, block.time));
      block.h_before = rows_of(in[In::kHBefore], states);
      block.c_before = rows_of(inner[Inner::kCBefore], states);
      block.gates = rows_of(inner[Inner::kGates], 4 * states);
      const std::vector<ValueId>& read = blocks.read_outputs;
      blocks.ops.backward(
          block,
          {rows_of(sequence, states), rows_of(last_h, block.units), rows_of(last_c, block.units),
           rows_of(read[Out::kX], block.time * block.features), sums_of(0, index),
           sums_of(1, index), sums_of(2, index), rows_of(read[Out::kFirstH], block.units),
           rows_of(read[Out::kFirstC], block.units), may_overwrite_gates},
          scratch);
    });
    for (int weight = 0; weight < count_of(sizes) && blocks.count > 1; ++weight)
      sum_parts(frame.pool, sums_of(weight, 0), blocks.count, sizes[weight],
                frame.at(out[Out::kKernel + weight]));
  };
}

}  // namespace

// Both ops of a layer must choose alike, since the second reads the first's own layout.
bool is_narrow_lstm(const Graph& graph, const Node& node) {
  if (node.op != Op::LstmLayer && node.op != Op::LstmLayerGrad) return false;
  constexpr int64_t kMostSteps = 512;
  const Shape& x = graph.shape(node.inputs[0]);
  const int64_t units = graph.shape(node.inputs[1])[1] / 4;
  const NarrowLstmOps* const ops = narrow_lstm_ops();
  const bool fills_lanes = ops != nullptr && 2 * x[0] >= round_up(x[0], ops->block_rows);
  return fills_lanes && units + x[2] <= NarrowLstm::kMostWidth && x[1] <= kMostSteps;
}

Kernel plan_narrow_lstm(const Graph& graph, const Node& node) {
  const NarrowBlocks blocks(graph, node);
  Kernel kernel = kernel_for(node);
  kernel.thread_scratch = blocks.sizes.scratch_size() * blocks.ops.block_rows;
  if (node.op == Op::LstmLayer) {
    kernel.run = narrow_forward_of(blocks, graph, node);
  } else {
    kernel.shared_scratch = blocks.count * blocks.weights();
    kernel.run = narrow_backward_of(blocks, graph, node);
  }
  return kernel;
}

}  // namespace lockstep::cpu
