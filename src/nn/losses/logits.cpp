#include "nn/losses/logits.h"

#include "graph/lazy.h"
#include "graph/trace.h"

namespace lockstep {
namespace {

/// The input of the `activation` that made `p`, after the casts and movements that followed it. A
/// softmax must have run along what is now `axis`.
Tensor input_of(Op activation, const Tensor& p, int axis, int depth = 0) {
  constexpr int kMostMovements = 8;
  const Node& node = Trace::producer_of(p);
  // Outside a step, a tensor may have forgotten where it came from.
  const LazyNode* const lazy = LazyNode::of(p);
  const int operands = lazy != nullptr ? count_of(lazy->inputs) : count_of(node.inputs);
  if (operands == 0) return {};
  const bool mixes_classes = activation == Op::Softmax;
  const bool is_last_axis = axis == p.rank() - 1;
  if (node.op == activation)
    return !mixes_classes || is_last_axis ? Trace::operand_of(p, 0) : Tensor();
  constexpr std::array kMovements = {Op::Convert, Op::Transpose, Op::Reshape, Op::Slice,
                                     Op::Concat};
  if (depth == kMostMovements || !is_float(p.dtype()) || !contains(kMovements, node.op)) return {};
  const bool keeps_axes = node.op == Op::Convert || node.op == Op::Transpose;
  TensorList inputs;
  for (int i = 0; i < operands; ++i) {
    const Tensor operand = Trace::operand_of(p, i);
    int before = keeps_axes ? axis : operand.rank() - 1;
    if (mixes_classes && node.op == Op::Transpose) before = node.get<Axes>()[axis];
    if (mixes_classes && !keeps_axes &&
        (!is_last_axis || operand.rank() == 0 || operand.dim(-1) != p.dim(-1)))
      return {};
    if (!inputs.emplace_back(input_of(activation, operand, before, depth + 1)).defined()) return {};
  }
  return copy_node(node, inputs).front();
}

/// Only the likeliest class can be near 1. What it lacks is the sum of the others.
Tensor log_odds_of_classes(const Tensor& logits) {
  // The floor keeps a class that is ruled out finite.
  const Tensor logs = maximum(log_softmax(logits), -1e20);
  const Tensor is_top = one_hot(argmax(logits), logits.dim(-1), DType::Bool);
  const Tensor others = where(is_top, -1e30, logs);
  const Tensor second = stop_gradient(max(others, {-1}, true));
  const Tensor log_of_others = second + log(sum(exp(others - second), {-1}, true));
  return logs - where(is_top, log_of_others, log1p(-exp(others)));
}

}  // namespace

Tensor log_behind(const Tensor& p) {
  if (const Tensor logits = input_of(Op::Softmax, p, p.rank() - 1); logits.defined())
    return log_softmax(logits);
  const Tensor logits = input_of(Op::Sigmoid, p, 0);
  return logits.defined() ? -softplus(-logits) : Tensor();
}

Tensor log_odds_behind(const Tensor& p) {
  if (Tensor logits = input_of(Op::Sigmoid, p, 0); logits.defined()) return logits;
  if (p.rank() == 0 || p.dim(-1) == 1) return {};
  const Tensor logits = input_of(Op::Softmax, p, p.rank() - 1);
  return logits.defined() ? log_odds_of_classes(logits) : Tensor();
}

Tensor class_logits_behind(const Tensor& p, int axis) {
  const Tensor logits = input_of(Op::Softmax, p, normalize_axis(axis, p.rank()));
  return logits.defined() ? logits : log_behind(p);
}

}  // namespace lockstep
