#include "backend/cpu/kernels/lstm.h"

namespace lockstep::cpu {

bool has_lstm_kernel(const Graph& graph, const Node& node) {
  return node.op == Op::Lstm || node.op == Op::LstmGrad || is_narrow_lstm(graph, node);
}

Kernel plan_lstm(const Graph& graph, const Node& node, const Planning& planning) {
  return (is_narrow_lstm(graph, node) ? plan_narrow_lstm : plan_wide_lstm)(graph, node, planning);
}

}  // namespace lockstep::cpu
