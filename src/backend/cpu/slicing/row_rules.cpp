#include "backend/cpu/slicing/stages.h"
#include "graph/op_rules.h"

// Which nodes can run on a slice of the batch, and which of those gain by it.
namespace lockstep::cpu {

RowRule Stages::structure_of(const Node& node) const {
  using Kind = RowRule::Kind;
  const auto rule_if = [&](bool holds, Kind kind = Kind::ByRows, int fixed_operand = -1) {
    for (int i = 0; i < count_of(node.inputs); ++i)
      holds = holds && (i == fixed_operand || has_rows(node.inputs[i]));
    holds = holds && (kind == Kind::SumOfRows || has_rows(node.output()));
    return holds ? RowRule{kind, fixed_operand} : RowRule{};
  };
  if (rules_of(node.op).elementwise) return rule_if(true);
  switch (node.op) {
    case Op::Reshape:
    case Op::Broadcast:
    case Op::MaxPool:
    case Op::MaxPoolGrad:
    case Op::SliceMean: return rule_if(true);
    case Op::Softmax: return rule_if(graph_.shape(node.output()).rank() > 1);
    case Op::Transpose: return rule_if(node.get<Axes>().front() == 0);
    case Op::Slice: return rule_if(node.get<SliceSpec>().axis != 0);
    case Op::Pad: return rule_if(node.get<PadSpec>().axis != 0);
    case Op::Reverse:
    case Op::Concat:
    case Op::ReduceMax: return rule_if(!contains(node.get<Axes>(), 0));
    case Op::ReduceSum:
      return rule_if(true, contains(node.get<Axes>(), 0) ? Kind::SumOfRows : Kind::ByRows);
    case Op::Gather: return rule_if(true, Kind::ByRows, 0);
    case Op::ScatterAdd:
    case Op::ConvKernelGrad: return rule_if(true, Kind::SumOfRows);
    case Op::Conv:
    case Op::ConvInputGrad: return rule_if(true, Kind::ByRows, 1);
    case Op::MatMul: {
      const auto [transpose_a, transpose_b] = node.get<MatMulSpec>();
      if (graph_.shape(node.output()).rank() > 2) return rule_if(true);
      return transpose_a ? rule_if(!transpose_b, Kind::SumOfRows) : rule_if(true, Kind::ByRows, 1);
    }
    default: return {};
  }
}

RowRule Stages::weigh(const Node& node, RowRule rule) const {
  const bool sums = rule.kind == RowRule::Kind::SumOfRows;
  const bool convolves =
      node.op == Op::Conv || node.op == Op::ConvInputGrad || node.op == Op::ConvKernelGrad;
  rule.is_product = convolves || node.op == Op::MatMul;
  if (!sums && (!rule.is_product || rule.fixed_operand < 0)) return rule;
  const ValueId weight = sums ? node.output() : node.inputs[1];
  if (sums &&
      (graph_.elements(weight) > limits_.largest_sum || !is_float(graph_.type(weight).dtype)))
    return {};
  // A library runs the other grouped convolutions, and it has its own threads.
  if (convolves && node.get<Window>().groups > 1 &&
      !is_depthwise(node.get<Window>(), graph_.shape(weight)))
    return {};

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
