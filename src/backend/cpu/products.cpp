#include "backend/cpu/products.h"

#include <numeric>

#include "backend/cpu/kernel.h"
#include "graph/passes/passes.h"
#include "graph/trace.h"
#include "lockstep/ops.h"

namespace lockstep::cpu {
namespace {

/// A product of bfloat16 whose second operand, or whose result, may be float32.
struct MixedProduct : PrivateOp {
  MixedProduct(const Node& node, DType dtype)
      : op(node.op), attributes(node.attributes), result(dtype) {}

  std::string_view name() const override { return rules_of(op).name; }
  std::string describe() const override { return lockstep::describe(attributes); }
  Types infer(const Types& inputs) const override {
    return infer_types(op, {Type{result, inputs[0].shape}, Type{result, inputs[1].shape}},
                       attributes);
  }
  AxisRule axes(const Signature& s) const override {
    return rules_of(op).axes(Signature{s.inputs, s.outputs, attributes});
  }

  Op op;
  Attributes attributes;
  DType result;
};

bool swaps_last_axes(const Node& node) {
  if (node.op != Op::Transpose || node.get<Axes>().size() < 2) return false;
  Axes order(node.get<Axes>().size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.back(), order[order.size() - 2]);
  return order == node.get<Axes>();
}

/// What `x` is the transpose of. Undefined if that is not at hand.
Tensor untransposed(const Tensor& x) {
  const Node& maker = Trace::producer_of(x);
  if (swaps_last_axes(maker)) return Trace::operand_of(x, 0);
  if (maker.op != Op::Convert) return {};
  const Tensor source = untransposed(Trace::operand_of(x, 0));
  return source.defined() ? cast(source, x.dtype()) : source;
}

Tensor matmul_in_place(const TensorList& operands, MatMulSpec spec) {
  const Tensor a = untransposed(operands[0]);
  const Tensor b = untransposed(operands[1]);
  return emit(Op::MatMul, {a.defined() ? a : operands[0], b.defined() ? b : operands[1]},
              MatMulSpec{spec.transpose_a != a.defined(), spec.transpose_b != b.defined()});
}

/// The float32 parameter that `x` is the rounding of, in the shape of `x`. Else `x`.
Tensor unrounded(const Tensor& x) {
  const auto unshaped = [](Tensor value) {
    while (Trace::producer_of(value).op == Op::Reshape) value = Trace::operand_of(value, 0);
    return value;
  };
  const Tensor rounded = unshaped(x);
  if (Trace::producer_of(rounded).op != Op::Convert) return x;
  const Tensor source = unshaped(Trace::operand_of(rounded, 0));
  const bool is_weight =
      source.dtype() == DType::Float32 && Trace::producer_of(source).op == Op::Parameter;
  return is_weight ? emit_reshape(source, x.shape()) : x;
}

}  // namespace

bool is_pointwise(const Window& window) {
  const auto is_identity = [](const WindowAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.input == axis.output;
  };
  return window.groups == 1 && is_identity(window.height) && is_identity(window.width);
}

Graph with_transposes_in_matmuls(const Graph& graph) {
  const auto gains = [](const Graph& own, const Node& node) {
    if (node.op != Op::MatMul)
      return swaps_last_axes(node) && own.producer(node.inputs[0]).op == Op::MatMul;
    return std::ranges::any_of(node.inputs, [&](ValueId input) {
      while (own.producer(input).op == Op::Convert) input = own.producer(input).inputs[0];
      return swaps_last_axes(own.producer(input));
    });
  };
  if (!has_node(graph, gains)) return graph;
  return prune(rewrite_nodes(graph, [&](const Node& node, const TensorList& in) -> TensorList {
    if (node.op == Op::MatMul) return {matmul_in_place(in, node.get<MatMulSpec>())};
    if (gains(graph, node) && count_readers(graph, node.inputs[0]) == 1) {
      const MatMulSpec spec = Trace::producer_of(in[0]).get<MatMulSpec>();
      return {emit(Op::MatMul, {Trace::operand_of(in[0], 1), Trace::operand_of(in[0], 0)},
                   MatMulSpec{!spec.transpose_b, !spec.transpose_a})};
    }
    return emit_many(node.op, in, with_bodies(node, with_transposes_in_matmuls));
  }));
}

bool has_bfloat16_kernel(const Graph& graph, const Node& node) {
  if (node.op != Op::MatMul && !is_convolution(node.op)) return false;
  if (graph.type(node.output()).dtype != DType::BFloat16) return false;
  if (node.op == Op::MatMul || is_pointwise(node.get<Window>())) return true;
  // An image is read in place, so the channels of a pixel must fill whole words.
  return node.get<Window>().groups == 1 &&
         (node.op == Op::ConvKernelGrad || graph.shape(node.inputs[0]).back() % 2 == 0);
}

Graph with_mixed_products(const Graph& graph, int64_t largest_sum) {
  if (!has_node(graph, has_bfloat16_kernel)) return graph;
  return prune(rewrite_nodes(graph, [&](const Node& node, const TensorList& in) -> TensorList {
    if (!has_bfloat16_kernel(graph, node)) {
      return emit_many(node.op, in, with_bodies(node, [&](const Graph& body) {
                         return with_mixed_products(body, largest_sum);
                       }));
    }
    const bool sums_rows =
        node.op == Op::ConvKernelGrad ||
        (node.op == Op::MatMul && node.get<MatMulSpec>().transpose_a && in[0].rank() == 2);
    const DType result = sums_rows && graph.elements(node.output()) <= largest_sum
                             ? DType::Float32
                             : DType::BFloat16;
    const std::shared_ptr<const PrivateOp> mixed = std::make_shared<MixedProduct>(node, result);
    return {cast(emit(Op::Private, {in[0], unrounded(in[1])}, mixed), DType::BFloat16)};
  }));
}

Node unwrapped(const Node& node) {
  const auto* mixed = node.as_private<MixedProduct>();
  if (mixed == nullptr) return node;
  return {mixed->op, node.inputs, mixed->attributes, node.scope, node.outputs};
}

}  // namespace lockstep::cpu
