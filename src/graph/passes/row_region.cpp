#include "graph/passes/row_region.h"

#include "graph/op_rules.h"

namespace lockstep {

RowRegion::RowRegion(const Graph& graph, int product)
    : graph_(&graph),
      product_(product),
      rows_(graph.shape(graph.nodes()[product].output())[0]),
      size_(graph.elements(graph.nodes()[product].output())),
      follows_(graph.nodes().size()),
      cuts_(graph.nodes().size()) {
  for (int index = product; index < count_of(follows_); ++index) {
    follows_[index] =
        index == product || std::ranges::any_of(graph.nodes()[index].inputs, [&](ValueId input) {
          return follows_[graph.producer_index(input)];
        });
  }
}

std::optional<RowRegion> RowRegion::after(const Graph& graph, int product) {
  RowRegion region(graph, product);
  const std::vector<bool> members = region.find_members();
  if (members.empty() || !region.cut_members(members) || !region.find_outputs())
    return std::nullopt;
  region.add_large_sources();
  return region;
}

int RowRegion::row_axes(const Shape& shape) const {
  for (int axes = 1; axes <= shape.rank(); ++axes) {
    if (shape.axes(0, axes).elements() == rows_) return axes;
  }
  return 0;
}

/// Those that read the logits or a large function of them, and those between. Empty if none is a
/// softmax.
std::vector<bool> RowRegion::find_members() const {
  const Graph& graph = *graph_;
  std::vector<bool> is_passed_on(graph.value_count());
  std::vector<ValueId> made = {graph.nodes()[product_].output()};
  is_passed_on[made[0]] = true;
  bool has_softmax = false;
  for (int index = product_ + 1; index < count_of(follows_); ++index) {
    const Node& node = graph.nodes()[index];
    if (std::ranges::none_of(node.inputs, [&](ValueId input) { return is_passed_on[input]; }))
      continue;
    made.push_back(node.output());
    is_passed_on[node.output()] = node.op != Op::MatMul && is_large(node.output());
    has_softmax = has_softmax || node.op == Op::ReduceMax || node.op == Op::Softmax;
  }
  if (!has_softmax) return {};
  std::vector<bool> members = ancestors_of(graph, made);
  for (int index = 0; index < count_of(members); ++index)
    members[index] = members[index] && follows_[index];
  return members;
}

/// Along the rows of an operand, or with -1 of the result.
std::optional<RowRegion::Cut> RowRegion::cut_along(const Node& node, int operand) const {
  const Graph& graph = *graph_;
  const Shape& shape = graph.shape(operand < 0 ? node.output() : node.inputs[operand]);
  const int axes = row_axes(shape);
  if (axes == 0 || node.outputs.size() > 1 || node.op == Op::Private) return std::nullopt;
  const Shape& result = graph.shape(node.output());
  if (node.op == Op::Reshape) {
    const bool keeps_rows = row_axes(graph.shape(node.inputs[0])) > 0 && row_axes(result) > 0;
    return keeps_rows ? std::optional(Cut{{true}}) : std::nullopt;
  }
  if (node.op == Op::Broadcast) {
    const Shape& small = graph.shape(node.inputs[0]);
    if (row_axes(result) != axes || result.axes(0, axes) != shape.axes(0, axes))
      return std::nullopt;
    return Cut{{!small.empty() && small.axes(0, axes).elements() > 1}};
  }
  const AxisRule rule = axis_rule(graph, node);
  std::optional<Cut> cut;
  for (int axis = 0; axis < axes; ++axis) {
    if (shape[axis] == 1) continue;
    const auto shared = std::ranges::find(rule, axis, [&](const SharedAxis& candidate) {
      return operand < 0 ? candidate.outputs[0] : candidate.inputs[operand];
    });
    if (shared == rule.end() || shared->in_blocks) return std::nullopt;
    if (shared->reduces() ? shared->combine != Op::ReduceSum : shared->outputs[0] != axis)
      return std::nullopt;
    Cut own{{}, shared->reduces()};
    for (const int place : shared->inputs) {
      if (place != axis && place != SharedAxis::kNone) return std::nullopt;
      own.operands.push_back(place == axis);
    }
    if (cut && (cut->operands != own.operands || cut->sums != own.sums)) return std::nullopt;
    cut = own;
  }
  return cut;
}

bool RowRegion::cut_members(const std::vector<bool>& members) {
  for (int index = product_; index < count_of(members); ++index) {
    if (!members[index]) continue;
    const Node& node = graph_->nodes()[index];
    const auto maker = [&](int operand) -> const std::optional<Cut>& {
      return cuts_[graph_->producer_index(node.inputs[operand])];
    };
    int inner = count_of(node.inputs) - 1;
    while (inner >= 0 && !maker(inner)) --inner;
    const std::optional<Cut> cut = cut_along(node, inner);
    if (!cut) return false;
    for (int i = 0; i < count_of(node.inputs); ++i) {
      const std::optional<Cut>& before = maker(i);
      if (before && (before->sums || !cut->operands[i])) return false;
    }
    cuts_[index] = cut;
  }
  return true;
}

bool RowRegion::find_outputs() {
  std::vector<ValueId> read = graph_->results;
  for (int index = product_; index < count_of(cuts_); ++index) {
    if (!cuts_[index]) append(read, graph_->nodes()[index].inputs);
  }
  for (const ValueId value : read) {
    const std::optional<Cut>& cut = cuts_[graph_->producer_index(value)];
    if (!cut || contains(outputs_, value)) continue;
    if (!cut->sums && graph_->elements(value) >= size_) return false;
    outputs_.push_back(value);
  }
  return true;
}

/// The operands that are large, or are made from large values, are made chunk by chunk too.
void RowRegion::add_large_sources() {
  const Graph& graph = *graph_;
  std::vector<std::optional<Cut>> offers(cuts_.size());
  for (int index = 0; index < count_of(cuts_); ++index) {
    const Node& node = graph.nodes()[index];
    const auto is_costly = [&](ValueId value) {
      return is_large(value) || offers[graph.producer_index(value)].has_value();
    };
    if (!follows_[index] && node.op != Op::MatMul &&
        (is_large(node.output()) || std::ranges::any_of(node.inputs, is_costly)))
      offers[index] = cut_along(node, -1);
  }
  for (int index = count_of(cuts_) - 1; index >= 0; --index) {
    const Node& node = graph.nodes()[index];
    const std::optional<Cut>& cut = cuts_[index];
    // What a product reads from outside is in memory anyway.
    for (int i = 0; cut && node.op != Op::MatMul && i < count_of(node.inputs); ++i) {
      const int maker = graph.producer_index(node.inputs[i]);
      if (cut->operands[i] && !follows_[maker]) cuts_[maker] = offers[maker];
    }
  }
}

}  // namespace lockstep
