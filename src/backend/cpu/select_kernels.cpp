#include "backend/cpu/select_kernels.h"

#include <map>

#include "backend/cpu/fusion.h"
#include "backend/cpu/products.h"
#include "core/fail.h"
#include "graph/cost.h"
#include "graph/op_rules.h"

namespace lockstep::cpu {
namespace {

Kernel plan_any_convolution(const Graph& graph, const Node& node, const Epilogue& epilogue,
                            const Planning& planning) {
  const auto& window = node.get<Window>();
  const bool makes_weights = node.op == Op::ConvKernelGrad;
  if (is_depthwise(window, graph.shape(makes_weights ? node.output() : node.inputs[1])))
    return plan_depthwise_convolution(graph, node, planning);
  if (std::optional<Kernel> kernel = plan_winograd(graph, node, epilogue, planning))
    return std::move(*kernel);
  if (runs_as_matmul(graph, node)) return plan_matmul(graph, node, epilogue, planning);
  return makes_weights ? plan_kernel_gradient(graph, node, planning)
                       : plan_convolution(graph, node, epilogue, planning.threads);
}

/// Nothing, unless the op has a kernel of its own for float32. Of bfloat16, only products get here.
std::optional<Kernel> plan_arithmetic(const Graph& graph, const Node& node,
                                      const Epilogue& epilogue, const Planning& planning) {
  switch (node.op) {
    case Op::MatMul: return plan_matmul(graph, node, epilogue, planning);
    case Op::Conv:
    case Op::ConvInputGrad:
    case Op::ConvKernelGrad: return plan_any_convolution(graph, node, epilogue, planning);
    case Op::MaxPool:
    case Op::MaxPoolGrad: return plan_pooling(graph, node, planning);
    case Op::ReduceSum:
    case Op::ReduceMax: return plan_reduction(graph, node);
    case Op::LstmLayer:
    case Op::LstmLayerGrad:
    case Op::Lstm:
    case Op::LstmGrad: return plan_lstm(graph, node, planning);
    case Op::Attention: return plan_attention(graph, node, planning);
    case Op::AttentionGrad: return plan_attention_gradient(graph, node, planning);
    default: return std::nullopt;
  }
}

Kernel plan_node(const Graph& graph, const Node& node, const Epilogue& epilogue,
                 const Planning& planning) {
  using enum Op;
  if (node.bodies() != nullptr) return plan_bodies(graph, node, planning.threads);
  if (node.op == Private) return plan_slices(graph, node, planning.threads);
  if (node.op == ReplicaId || is_collective(node.op)) return plan_collective(graph, node);
  if (contains(std::array{Transpose, Reverse, Slice, Pad, Concat}, node.op))
    return plan_movement(graph, node);
  if (node.op == Gather && node.get<LookupSpec>().axis == 0) return plan_gather(graph, node);
  const DType dtype = graph.type(node.output()).dtype;
  if (dtype == DType::Int32 && (node.op == ReduceSum || node.op == ReduceMax))
    return plan_reduction(graph, node);
  std::optional<Kernel> tuned;
  if (dtype == DType::Float32 || dtype == DType::BFloat16)
    tuned = plan_arithmetic(graph, node, epilogue, planning);
  return tuned ? std::move(*tuned) : plan_plain(graph, node);
}

Kernel plan_unit(const Graph& graph, const Unit& unit, const std::vector<bool>& stored,
                 const Planning& planning) {
  if (unit.node < 0) return plan_fusion(graph, unit.fusion, stored, planning);
  return plan_node(graph, unwrapped(graph.nodes()[unit.node]), unit.epilogue, planning);
}

/// A fusion counts for the layer that does most of its work.
void label(Kernel& kernel, const Graph& graph, const Unit& unit) {
  if (unit.node >= 0) {
    const Node node = unwrapped(graph.nodes()[unit.node]);
    kernel.layer = node.scope;
    kernel.flops = kernel.body ? 0 : count_flops(graph, node);
  }
  std::map<std::string, int64_t> work;
  for (const FusedNode& node : unit.fusion.nodes) {
    const std::string& layer = graph.nodes()[node.index].scope;
    work[layer] += node.size;
    kernel.flops += static_cast<double>(node.size);
    if (work[layer] > work[kernel.layer]) kernel.layer = layer;
  }
}

/// For each value, whether it must reach memory.
std::vector<bool> find_stored(const Graph& graph, const std::vector<Unit>& units) {
  std::vector<bool> stored(graph.value_count());
  for (const ValueId result : graph.results) stored[result] = true;
  for (const Unit& unit : units) {
    if (unit.node >= 0) {
      for (const ValueId input : graph.nodes()[unit.node].inputs) stored[input] = true;
      for (const ValueId operand : {unit.epilogue.bias, unit.epilogue.addend}) {
        if (operand >= 0) stored[operand] = true;
      }
    }
    std::vector<ValueId> own;
    for (const FusedNode& node : unit.fusion.nodes) {
      for (const Access& access : node.inputs)
        stored[access.source] = stored[access.source] || !contains(own, access.source);
      own.push_back(graph.nodes()[node.index].output());
    }
  }
  for (ValueId value = graph.value_count() - 1; value >= 0; --value) {
    const Node& node = graph.producer(value);
    if (stored[value] && (node.op == Op::Reshape || node.op == Op::Broadcast))
      stored[node.inputs[0]] = true;
  }
  return stored;
}

/// Collects kernels, and stores each broadcast that one needs just before its first use.
class KernelList {
 public:
  explicit KernelList(const Graph& graph) : graph_(graph), made_(graph.value_count()) {}

  void add(Kernel kernel) {
    for (ValueId& value : kernel.reads) value = provide(value);
    for (auto& pair : kernel.may_overwrite) pair.second = storage_of(graph_, pair.second);
    if (kernel.loops.empty()) kernel.loops = {as_serial(kernel)};
    kernels.push_back(std::move(kernel));
  }

  ValueId provide(ValueId value) {
    value = storage_of(graph_, value);
    if (graph_.producer(value).op == Op::Broadcast && !made_[value] &&
        !known_value(graph_, value)) {
      made_[value] = true;
      add(plan_movement(graph_, graph_.producer(value)));
    }
    return value;
  }

  std::vector<Kernel> kernels;

 private:
  Loop as_serial(const Kernel& kernel) const {
    int64_t touched = 0;
    for (const ValueId value : kernel.reads) touched += graph_.elements(value);
    for (const ValueId value : kernel.writes) touched += graph_.elements(value);
    return Loop::serial(memory_time(touched) + product_time(1) * kernel.flops / 2);
  }

  const Graph& graph_;
  std::vector<bool> made_;
};

}  // namespace

std::optional<Array> known_value(const Graph& graph, ValueId value) {
  const Node& node = graph.producer(value);
  if (node.op == Op::Constant) return node.get<Array>();
  if (node.op != Op::Broadcast || graph.elements(value) > kElementsPerTask / 8) return std::nullopt;
  const Node& source = graph.producer(node.inputs[0]);
  if (source.op != Op::Constant || source.get<Array>().size() != 1) return std::nullopt;
  const Array& element = source.get<Array>();
  const Array filled = Array::uninitialized(graph.shape(value), element.dtype());
  for (std::byte* next = filled.bytes(); next != filled.bytes() + filled.byte_size();)
    next = std::copy_n(element.bytes(), element.byte_size(), next);
  return filled;
}

std::vector<Kernel> select_kernels(const Graph& graph, Planning planning) {
  const std::vector<Unit> units = group_into_units(graph);
  const std::vector<bool> stored = find_stored(graph, units);
  KernelList list(graph);
  for (const Unit& unit : units) {
    Kernel kernel = plan_unit(graph, unit, stored, planning);
    label(kernel, graph, unit);
    kernel.is_prepared_once =
        kernel.prepare && std::ranges::all_of(kernel.weights, [&](ValueId weights) {
          return planning.is_fixed(graph, weights) ||
                 planning.may_keep(graph, weights, kernel.prepared_size);
        });
    if (kernel.is_prepared_once) planning.room_for_frozen -= kernel.prepared_size;
    list.add(std::move(kernel));
  }
  for (const ValueId result : graph.results) list.provide(result);
  return std::move(list.kernels);
}

}  // namespace lockstep::cpu
