#include "graph/cost.h"

#include <numeric>

#include "graph/op_rules.h"

namespace lockstep {
namespace {

bool only_views(const Node& node) { return node.op == Op::Reshape || node.op == Op::Broadcast; }

/// Not an elementwise function of parameters, such as a decayed moment, that only elementwise ops
/// read: every back end fuses it into those.
std::vector<bool> find_stored_values(const Graph& graph) {
  std::vector<bool> is_read_whole(graph.value_count());
  for (const Node& node : graph.nodes()) {
    for (const ValueId input : node.inputs)
      is_read_whole[input] = is_read_whole[input] || !rules_of(node.op).elementwise;
  }
  std::vector<bool> is_stored(graph.value_count());
  std::vector<bool> is_from_parameters(graph.value_count());
  for (ValueId value = 0; value < graph.value_count(); ++value) {
    const Node& node = graph.producer(value);
    const bool takes_none = node.op == Op::Parameter || only_views(node);
    is_from_parameters[value] =
        graph.elements(value) == 1 || ((takes_none || rules_of(node.op).elementwise) &&
                                       std::ranges::all_of(node.inputs, [&](ValueId input) {
                                         return is_from_parameters[input];
                                       }));
    is_stored[value] = !takes_none && (is_read_whole[value] || !is_from_parameters[value]);
  }
  return is_stored;
}

}  // namespace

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

int64_t estimate_working_bytes(const Graph& graph) {
  const std::vector<bool> is_stored = find_stored_values(graph);
  const auto storage_of = [&](ValueId value) {
    while (only_views(graph.producer(value))) value = graph.producer(value).inputs[0];
    return value;
  };
  const int count = count_of(graph.nodes());
  std::vector<int> last_use(graph.value_count());
  std::vector<int64_t> changes(count + 1);
  for (int index = 0; index < count; ++index) {
    const Node& node = graph.nodes()[index];
    for (const ValueId input : node.inputs) last_use[storage_of(input)] = index;
    for (const ValueId output : node.outputs) last_use[output] = index;
    if (node.bodies() == nullptr) continue;
    int64_t inside = 0;
    for (const auto& body : node.bodies()->bodies)
      inside = std::max(inside, estimate_working_bytes(*body));
    changes[index] += inside;
    changes[index + 1] -= inside;
  }
  for (const ValueId result : graph.results) last_use[storage_of(result)] = -1;
  for (ValueId value = 0; value < graph.value_count(); ++value) {
    if (!is_stored[value] || last_use[value] < 0) continue;
    changes[graph.producer_index(value)] += byte_size(graph.type(value));
    changes[last_use[value] + 1] -= byte_size(graph.type(value));
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return std::ranges::max(changes);
}

}  // namespace lockstep
