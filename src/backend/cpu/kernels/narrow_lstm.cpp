#include "backend/cpu/simd/narrow_lstm.h"

#include <numeric>

#include "backend/cpu/kernels/lstm.h"
#include "backend/cpu/select_kernels.h"
#include "ops/lstm.h"

// A layer saves all that its gradient needs in the memory of its gates, in a layout of its own.
namespace lockstep::cpu {
namespace {

constexpr int kGatesOfGradient = int{LstmLayerGradInput::kInner} + int{LstmGradInput::kGates};

const Node& layer_of(const Graph& graph, const Node& node) {
  return node.op == Op::LstmLayerGrad ? graph.producer(node.inputs[kGatesOfGradient]) : node;
}

std::vector<const Node*> gradients_of(const Graph& graph, const Node& layer) {
  std::vector<const Node*> found;
  for (const Node& node : graph.nodes()) {
    if (node.op == Op::LstmLayerGrad && layer_of(graph, node).output() == layer.output())
      found.push_back(&node);
  }
  return found;
}

ValueId unless_zero(const Graph& graph, ValueId value) {
  const std::optional<Array> known = known_value(graph, value);
  return known && std::ranges::count(known->to_vector(), 0) == known->size() ? -1 : value;
}

ValueId if_read(const Graph& graph, ValueId value) { return is_read(graph, value) ? value : -1; }

NarrowLstm describe_layer(const Graph& graph, const Node& layer) {
  using In = LstmLayerInput;
  const std::vector<const Node*> gradients = gradients_of(graph, layer);
  const auto gives_first_c = [&](const Node* gradient) {
    return is_read(graph, gradient->outputs[In::kFirstC]);
  };
  return {.time = graph.shape(layer.inputs[In::kX])[1],
          .features = graph.shape(layer.inputs[In::kX])[2],
          .units = graph.shape(layer.inputs[In::kRecurrent])[0],
          .is_masked = layer.inputs.size() > In::kMask,
          .has_first_h = unless_zero(graph, layer.inputs[In::kFirstH]) >= 0,
          .forgets_at_first = unless_zero(graph, layer.inputs[In::kFirstC]) >= 0 ||
                              std::ranges::any_of(gradients, gives_first_c),
          .is_read_once = gradients.size() == 1};
}

/// A task takes a block of rows through the whole layer.
class NarrowBlocks {
 public:
  struct Block {
    /// Its part of a value that has `width` elements in a row. Null for the value -1.
    float* part_of(ValueId value, int64_t width) const {
      return value >= 0 ? frame.at(value) + first_row * width : nullptr;
    }

    const Frame& frame;
    int64_t index, first_row, rows;
    float* saved;
  };

  NarrowBlocks(const Graph& graph, const Node& node)
      : layer(describe_layer(graph, node)),
        saved(node.outputs[LstmOutput::kGates]),
        batch_(graph.shape(node.inputs[0])[0]),
        count_(ceil_div(batch_, ops.block_rows)),
        saved_size_(layer.saved_size()),
        is_shared_(batch_ * layer.time * weights() >= kProductsWorthSharing) {}

  int64_t count() const { return count_; }
  int64_t weights() const { return layer.inputs() * 4 * layer.units; }
  int64_t saved_size() const { return count_ * ops.block_rows * saved_size_; }

  /// Of so many products with the weights in each step.
  Loop loop(int64_t products) const {
    const double each = product_time(products * ops.block_rows * layer.time * weights()) +
                        memory_time(ops.block_rows * saved_size_);
    return Loop::of_equal(count_, each).shared_if(is_shared_);
  }

  /// Calls `action(block, scratch)`.
  template <class Action>
  void for_each(const Frame& frame, const Action& action) const {
    frame.pool.run(count_, is_shared_, [&](int64_t index, float* scratch) {
      const int64_t row = index * ops.block_rows;
      action(Block{frame, index, row, std::min(ops.block_rows, batch_ - row),
                   frame.at(saved) + row * saved_size_},
             scratch);
    });
  }

  const NarrowLstmOps ops = *narrow_lstm_ops();
  NarrowLstm layer;
  ValueId saved;

 private:
  int64_t batch_, count_, saved_size_;
  bool is_shared_;
};

std::function<void(const Frame&)> narrow_forward_of(const NarrowBlocks& blocks, const Graph& graph,
                                                    const Node& node) {
  using In = LstmLayerInput;
  using Out = LstmOutput;
  const std::vector<ValueId>& in = node.inputs;
  return [blocks, x = in[In::kX], mask = blocks.layer.is_masked ? in[In::kMask] : -1,
          kernel = in[In::kKernel], bias = in[In::kBias], recurrent = in[In::kRecurrent],
          first_h = unless_zero(graph, in[In::kFirstH]),
          first_c = unless_zero(graph, in[In::kFirstC]),
          sequence = if_read(graph, node.outputs[Out::kSequence]),
          last_h = if_read(graph, node.outputs[Out::kLastH]),
          last_c = if_read(graph, node.outputs[Out::kLastC])](const Frame& frame) {
    blocks.for_each(frame, [&](const NarrowBlocks::Block& block, float* /*scratch*/) {
      const NarrowLstm& layer = blocks.layer;
      blocks.ops.forward(
          layer, {block.rows, block.saved, block.part_of(x, layer.time * layer.features),
                  mask >= 0 ? frame.at<std::uint8_t>(mask) + block.first_row * layer.time : nullptr,
                  frame.at(kernel), frame.at(bias), frame.at(recurrent),
                  block.part_of(first_h, layer.units), block.part_of(first_c, layer.units),
                  block.part_of(sequence, layer.time * layer.units),
                  block.part_of(last_h, layer.units), block.part_of(last_c, layer.units)});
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
  const std::vector<ValueId>& out = node.outputs;
  const int64_t gates = 4 * blocks.layer.units;
  return [blocks, kernel = node.inputs[In::kKernel], recurrent = inner[Inner::kRecurrent],
          sequence = optional.sequence >= 0 ? inner[optional.sequence] : -1,
          last_h = unless_zero(graph, inner[Inner::kLastH]),
          last_c = unless_zero(graph, inner[Inner::kLastC]), x = if_read(graph, out[Out::kX]),
          first_h = if_read(graph, out[Out::kFirstH]), first_c = if_read(graph, out[Out::kFirstC]),
          weights = std::array{out[Out::kKernel], out[Out::kBias], out[Out::kRecurrent]},
          sizes = std::array{blocks.layer.features * gates, gates, blocks.layer.units * gates}](
             const Frame& frame) {
    const auto sums_of = [&](int weight, int64_t index) {
      if (blocks.count() == 1) return frame.at(weights[weight]);
      return frame.scratch +
             std::accumulate(sizes.begin(), sizes.begin() + weight, int64_t{0}) * blocks.count() +
             index * sizes[weight];
    };
    blocks.for_each(frame, [&](const NarrowBlocks::Block& block, float* scratch) {
      const NarrowLstm& layer = blocks.layer;
      blocks.ops.backward(
          layer,
          {block.rows, block.saved, frame.at(kernel), frame.at(recurrent),
           block.part_of(sequence, layer.time * layer.units), block.part_of(last_h, layer.units),
           block.part_of(last_c, layer.units), block.part_of(x, layer.time * layer.features),
           sums_of(0, block.index), sums_of(1, block.index), sums_of(2, block.index),
           block.part_of(first_h, layer.units), block.part_of(first_c, layer.units)},
          scratch);
    });
    for (int weight = 0; weight < count_of(sizes) && blocks.count() > 1; ++weight) {
      sum_parts(frame.pool, sums_of(weight, 0), blocks.count(), sizes[weight],
                frame.at(weights[weight]));
    }
  };
}

}  // namespace

bool is_narrow_lstm(const Graph& graph, const Node& node) {
  using Out = LstmOutput;
  constexpr int64_t kMostSteps = 512;
  const Node& layer = layer_of(graph, node);
  const NarrowLstmOps* const ops = narrow_lstm_ops();
  if (layer.op != Op::LstmLayer || ops == nullptr) return false;
  const auto is_for_gradients_alone = [&](int output) {
    return count_readers(graph, layer.outputs[output]) == std::ssize(gradients_of(graph, layer));
  };
  const Shape& x = graph.shape(layer.inputs[LstmLayerInput::kX]);
  const int64_t units = graph.shape(layer.inputs[LstmLayerInput::kRecurrent])[0];
  return 2 * x[0] >= round_up(x[0], ops->block_rows) && units + x[2] <= NarrowLstm::kMostWidth &&
         x[1] <= kMostSteps &&
         std::ranges::all_of(std::array{Out::kHBefore, Out::kCBefore, Out::kGates},
                             is_for_gradients_alone);
}

Kernel plan_narrow_lstm(const Graph& graph, const Node& node, const Planning& /*planning*/) {
  const Node& layer = layer_of(graph, node);
  const NarrowBlocks blocks(graph, layer);
  Kernel kernel = kernel_for(node);
  if (node.op == Op::LstmLayer) {
    kernel.own_sizes = {{blocks.saved, blocks.saved_size()},
                        {layer.outputs[LstmOutput::kHBefore], 0},
                        {layer.outputs[LstmOutput::kCBefore], 0}};
    kernel.loops = {blocks.loop(1)};
    kernel.run = narrow_forward_of(blocks, graph, node);
  } else {
    kernel.thread_scratch = blocks.layer.scratch_size() * blocks.ops.block_rows;
    kernel.shared_scratch = blocks.count() * blocks.weights();
    kernel.loops = {blocks.loop(2), sum_parts_loop(blocks.count(), blocks.weights())};
    kernel.run = narrow_backward_of(blocks, graph, node);
  }
  return kernel;
}

}  // namespace lockstep::cpu
