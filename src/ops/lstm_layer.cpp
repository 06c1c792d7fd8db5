#include "graph/autodiff.h"
#include "ops/families.h"
#include "ops/lstm.h"

namespace lockstep {
namespace {

using LayerIn = LstmLayerInput;
using LayerGradIn = LstmLayerGradInput;

Type projected_type(const Type& x, const Type& kernel) {
  expect_floats({x, kernel});
  require(x.shape.rank() == 3 && kernel.shape.rank() == 2 && x.shape[2] == kernel.shape[0],
          "sequences of {} do not fit a kernel of {}", x, kernel);
  return {x.dtype, x.shape.with(2, kernel.shape[1])};
}

Types infer_lstm_layer(const Types& inputs, const Attributes& attributes) {
  Types inner = {projected_type(inputs.at(LayerIn::kX), inputs.at(LayerIn::kKernel))};
  expect_type(inputs.at(LayerIn::kBias), {inner[0].dtype, {inner[0].shape[2]}});
  inner.insert(inner.end(), inputs.begin() + LayerIn::kRecurrent, inputs.end());
  return rules_of(Op::Lstm).infer(inner, attributes);
}

Types infer_lstm_layer_grad(const Types& inputs, const Attributes& attributes) {
  const Type gates = projected_type(inputs.at(LayerGradIn::kX), inputs.at(LayerGradIn::kKernel));
  expect_type(inputs.at(LayerGradIn::kInner), gates);
  const Types inner(inputs.begin() + LayerGradIn::kInner, inputs.end());
  const Types back = rules_of(Op::LstmGrad).infer(inner, attributes);
  return {inputs[LayerGradIn::kX],         inputs[LayerGradIn::kKernel],
          {gates.dtype, {gates.shape[2]}}, inner[LstmGradInput::kRecurrent],
          back[LstmGradOutput::kFirstH],   back[LstmGradOutput::kFirstC]};
}

AxisRule lstm_layer_axes(const Signature& s) {
  return {batch_axis(s, {LayerIn::kKernel, LayerIn::kBias, LayerIn::kRecurrent})};
}

AxisRule lstm_layer_grad_axes(const Signature& s) {
  constexpr int kRecurrent = int{LayerGradIn::kInner} + int{LstmGradInput::kRecurrent};
  SharedAxis batch = batch_axis(s, {LayerGradIn::kKernel, kRecurrent});
  for (const int weight : {LayerIn::kKernel, LayerIn::kBias, LayerIn::kRecurrent})
    batch.outputs[weight] = kNoAxis;
  return {batch};
}

template <bool kTimeFirst>
Tensor turned(const Tensor& sequences) {
  return kTimeFirst ? moveaxis(sequences, 0, 1) : sequences;
}

template <bool kTimeFirst>
TensorList decompose_lstm_layer(const TensorList& in, const Attributes& /*attributes*/) {
  const Tensor projected =
      matmul(turned<kTimeFirst>(in[LayerIn::kX]), in[LayerIn::kKernel]) + in[LayerIn::kBias];
  return emit_many(Op::Lstm,
                   joined({{turned<kTimeFirst>(projected)}, sublist(in, LayerIn::kRecurrent)}));
}

template <bool kTimeFirst>
TensorList decompose_lstm_layer_grad(const TensorList& in, const Attributes& /*attributes*/) {
  const auto turn = turned<kTimeFirst>;
  const TensorList back = emit_many(Op::LstmGrad, sublist(in, LayerGradIn::kInner));
  const Tensor dz = turn(back[LstmGradOutput::kProjected]);
  return {turn(einsum("abg,fg->abf", dz, in[LayerGradIn::kKernel])),
          einsum("abf,abg->fg", turn(in[LayerGradIn::kX]), dz),
          sum(dz, {0, 1}),
          einsum("abu,abg->ug", turn(in[LayerGradIn::kHBefore]), dz),
          back[LstmGradOutput::kFirstH],
          back[LstmGradOutput::kFirstC]};
}

TensorList lstm_layer_gradient(const Backward& b) {
  using Out = LstmOutput;
  // Only the gradient reads the saved steps, so this is a gradient of that.
  if (std::ranges::any_of(sublist(b.cotangents, Out::kHBefore), &Tensor::defined))
    return gradient_by_decomposition(b);
  TensorList inputs = {b.inputs[LayerIn::kX],    b.inputs[LayerIn::kKernel],
                       b.outputs[Out::kHBefore], b.outputs[Out::kGates],
                       b.outputs[Out::kCBefore], b.inputs[LayerIn::kRecurrent]};
  for (const int last : {Out::kLastH, Out::kLastC})
    inputs.push_back(or_zeros(b.cotangents[last], b.outputs[last]));
  if (b.cotangents[Out::kSequence].defined()) inputs.push_back(b.cotangents[Out::kSequence]);
  append(inputs, sublist(b.inputs, LayerIn::kMask));
  return emit_many(Op::LstmLayerGrad, inputs);
}

}  // namespace

std::vector<OpRules> lstm_layer_rules() {
  return {{Op::LstmLayer, "lstm_layer", infer_lstm_layer, lstm_layer_axes, lstm_layer_gradient,
           decompose_lstm_layer<false>},
          {Op::LstmLayerGrad, "lstm_layer_grad", infer_lstm_layer_grad, lstm_layer_grad_axes,
           nullptr, decompose_lstm_layer_grad<false>}};
}

Graph with_time_major_lstms(const Graph& graph) {
  return rewrite_nodes(graph, [](const Node& node, const TensorList& inputs) {
    if (node.op == Op::LstmLayer) return decompose_lstm_layer<true>(inputs, {});
    if (node.op == Op::LstmLayerGrad) return decompose_lstm_layer_grad<true>(inputs, {});
    return emit_many(node.op, inputs, with_bodies(node, with_time_major_lstms));
  });
}

TensorList lstm(const Tensor& x, const LstmWeights& weights, const Tensor& h, const Tensor& c,
                const Tensor& mask) {
  const Tensor bias =
      weights.bias.defined() ? weights.bias : zeros({weights.kernel.dim(1)}, x.dtype());
  TensorList inputs = {x, weights.kernel, bias, weights.recurrent, h, c};
  if (mask.defined()) inputs.push_back(mask);
  return sublist(emit_many(Op::LstmLayer, inputs), 0, 3);
}

}  // namespace lockstep
