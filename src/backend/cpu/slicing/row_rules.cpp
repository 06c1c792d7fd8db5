#include "backend/cpu/products.h"
#include "backend/cpu/slicing/stages.h"
#include "graph/op_rules.h"

// Which nodes can run on a slice of the batch, and which of those gain by it.
namespace lockstep::cpu {

RowRule Stages::structure_of(const Node& node) const {
  // Of the ops with several outputs, an LSTM keeps its steps in a layout of its own.
  if (node.outputs.size() > 1 && !std::holds_alternative<AttentionSpec>(node.attributes)) return {};
  const std::optional<SharedAxis> shared = shared_first_axis(graph_, node);
  if (!shared) return {};
  if (shared->reduces() ? shared->combine != Op::ReduceSum : !has_rows(node.output())) return {};
  RowRule rule{shared->reduces() ? RowRule::Kind::SumOfRows : RowRule::Kind::ByRows};
  for (int i = 0; i < count_of(node.inputs); ++i) {
    if (shared->inputs[i] == SharedAxis::kNone) {
      rule.fixed_operands.push_back(i);
    } else if (!has_rows(node.inputs[i])) {
      return {};
    }
  }
  return rule;
}

RowRule Stages::weigh(const Node& node, RowRule rule) const {
  const bool sums = rule.kind == RowRule::Kind::SumOfRows;
  if (std::holds_alternative<AttentionSpec>(node.attributes)) {
    rule.is_product = true;
    return rule;
  }
  const bool convolves = is_convolution(node.op);
  rule.is_product = convolves || node.op == Op::MatMul;
  if (!sums && (!rule.is_product || rule.fixed_operands.empty())) return rule;
  const ValueId weight = sums ? node.output() : node.inputs[1];
  if (sums && (graph_.elements(weight) > limits_.largest_sum ||
               graph_.type(weight).dtype != DType::Float32))
    return {};

  // Slices would keep a packed copy of a large matrix, and each would fetch it from memory.
  if (!convolves && graph_.elements(weight) > limits_.largest_sum) return {};
  const ValueId products =
      node.op == Op::Conv ? node.output() : node.inputs[node.op == Op::ConvKernelGrad ? 1 : 0];
  const int64_t per_row =
      std::max<int64_t>(graph_.shape(products).axes(0, -1).elements() / rows_, 1);
  const bool is_small = graph_.elements(weight) <= limits_.small_weight;
  if (!is_small && ceil_div(limits_.product_rows, per_row) > rows_ / least_slices_) return {};
  // Convolutions work in tiles of several pixels, so they need more of those.
  constexpr int64_t kPixelsInTiles = 6;
  if (convolves || !is_small)
    rule.wanted_rows = ceil_div(limits_.product_rows * (convolves ? kPixelsInTiles : 1), per_row);
  return rule;
}

}  // namespace lockstep::cpu
