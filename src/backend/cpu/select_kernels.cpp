#include "backend/cpu/select_kernels.h"

#include "backend/cpu/fusion.h"
#include "core/fail.h"
#include "graph/op_rules.h"
#include "graph/passes/passes.h"

namespace lockstep::cpu {
namespace {

Kernel plan_node(const Graph& graph, const Node& node, const Epilogue& epilogue, int threads) {
  const auto* window = std::get_if<Window>(&node.attributes);
  if (window != nullptr && window->groups > 1) return plan_onednn_convolution(graph, node);
  switch (node.op) {
    case Op::MatMul: return plan_matmul(graph, node, epilogue, threads);
    case Op::Conv:
    case Op::ConvInputGrad: return plan_convolution(graph, node, epilogue, threads);
    case Op::ConvKernelGrad: return plan_kernel_gradient(graph, node, threads);
    case Op::MaxPool:
    case Op::MaxPoolGrad: return plan_pooling(graph, node);
    case Op::Transpose:
    case Op::Reverse:
    case Op::Slice:
    case Op::Pad:
    case Op::Concat: return plan_movement(graph, node);
    case Op::ReduceSum:
    case Op::ReduceMax: return plan_reduction(graph, node);
    case Op::Gather:
    case Op::ScatterAdd: return plan_lookup(graph, node);
    case Op::Lstm: return plan_lstm(graph, node, threads);
    case Op::LstmGrad: return plan_lstm_gradient(graph, node, threads);
    case Op::ReplicaId:
    case Op::AllReduce: return plan_collective(graph, node);
    case Op::Scan: return plan_scan(graph, node, threads);
    default: fail("the cpu device has no kernel for {}", rules_of(node.op).name);
  }
}

/// For each value, whether it must reach memory.
std::vector<bool> find_stored(const Graph& graph, const std::vector<Unit>& units) {
  std::vector<bool> stored(graph.value_count());
  for (const ValueId result : graph.results) stored[result] = true;
  for (const Unit& unit : units) {
    if (unit.node >= 0) {
      for (const ValueId input : graph.nodes()[unit.node].inputs) stored[input] = true;
      if (unit.epilogue.bias >= 0) stored[unit.epilogue.bias] = true;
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
    kernels.push_back(std::move(kernel));
  }

  ValueId provide(ValueId value) {
    value = storage_of(graph_, value);
    if (graph_.producer(value).op == Op::Broadcast && !made_[value]) {
      made_[value] = true;
      add(plan_movement(graph_, graph_.producer(value)));
    }
    return value;
  }

  std::vector<Kernel> kernels;

 private:
  const Graph& graph_;
  std::vector<bool> made_;
};

}  // namespace

Graph lower_for_cpu(const Graph& graph, int urgent_results) {
  const auto has_kernel = [](const Graph& /*graph*/, const Node& node) {
    return rules_of(node.op).elementwise || node.op == Op::Lstm || node.op == Op::LstmGrad;
  };
  return prune(simplify(expand_composites(graph, has_kernel)), urgent_results);
}

std::vector<Kernel> select_kernels(const Graph& graph, int threads) {
  for (ValueId value = 0; value < graph.value_count(); ++value) {
    require(graph.type(value).dtype != DType::Float64,
            "the cpu device computes in float32; float64 runs on the reference device");
  }
  const std::vector<Unit> units = group_into_units(graph);
  const std::vector<bool> stored = find_stored(graph, units);
  KernelList list(graph);
  for (const Unit& unit : units) {
    list.add(unit.node < 0 ? plan_fusion(graph, unit.fusion, stored)
                           : plan_node(graph, graph.nodes()[unit.node], unit.epilogue, threads));
  }
  for (const ValueId result : graph.results) list.provide(result);
  return std::move(list.kernels);
}

}  // namespace lockstep::cpu
