#include "graph/cost.h"

namespace lockstep {
double count_flops(const Graph& graph, const Node& node) {
  const auto size = [&](ValueId value) { return static_cast<double>(graph.elements(value)); };
  const auto dim = [&](ValueId value, int axis) {
    return static_cast<double>(graph.shape(value).dim(axis));
  };
  const std::vector<ValueId>& in = node.inputs;
  const ValueId out = node.output();
  if (const BodySpec* spec = node.bodies()) {
    double flops = 0;
    for (const auto& body : spec->bodies) flops += count_flops(*body);
    return flops * static_cast<double>(runs_of(*spec));
  }
  switch (node.op) {
    case Op::Parameter:
    case Op::Constant:
    case Op::Reshape:
    case Op::Broadcast: return 0;
    case Op::MatMul: return 2 * size(in[0]) * dim(out, -1);
    case Op::Conv: return 2 * size(out) * size(in[1]) / dim(out, -1);
    case Op::ConvInputGrad: return 2 * size(in[0]) * size(in[1]) / dim(in[0], -1);
    case Op::ConvKernelGrad: return 2 * size(in[1]) * size(out) / dim(out, -1);
    case Op::LstmLayer: return 2 * size(in[0]) / dim(in[0], -1) * (size(in[1]) + size(in[3]));
    case Op::LstmLayerGrad: return 4 * size(in[0]) / dim(in[0], -1) * (size(in[1]) + size(in[5]));
    case Op::Lstm:
    case Op::LstmGrad: return 2 * size(in[0]) * dim(in[0], -1) / 4;
    case Op::Attention:
      return 2 * size(in[0]) * dim(in[1], 1) * (1 + dim(in[2], 3) / dim(in[1], 3));
    case Op::AttentionGrad:
      return 2 * size(in[0]) * dim(in[1], 1) * (3 + 2 * dim(in[2], 3) / dim(in[1], 3));
    default: return size(out);
  }
}

double count_flops(const Graph& graph) {
  double flops = 0;
  for (const Node& node : graph.nodes()) flops += count_flops(graph, node);
  return flops;
}

}  // namespace lockstep
