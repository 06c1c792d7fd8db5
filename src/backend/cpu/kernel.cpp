#include "backend/cpu/kernel.h"

#include "backend/cpu/fusion.h"
#include "backend/cpu/simd/vector_ops.h"
#include "graph/op_rules.h"

namespace lockstep::cpu {
namespace {

/// Calls `action(first, count)` on pieces of a range.
template <class Action>
void in_pieces(const Workers& pool, int64_t count, int64_t piece, const Action& action) {
  pool.run(ceil_div(count, piece), [&](int64_t task, float* /*scratch*/) {
    action(task * piece, std::min(piece, count - task * piece));
  });
}

}  // namespace

int64_t count_readers(const Graph& graph, ValueId value) {
  return (contains(graph.results, value) ? 1 : 0) +
         std::ranges::count_if(graph.nodes(),
                               [&](const Node& node) { return contains(node.inputs, value); });
}

bool is_only_use(const Graph& graph, const Node& node, int operand) {
  return std::ranges::count_if(node.inputs, [&](ValueId input) {
           return storage_of(graph, input) == storage_of(graph, node.inputs[operand]);
         }) == 1;
}

int parameter_of(const Graph& graph, ValueId value) {
  const auto found = std::ranges::find(graph.parameters, storage_of(graph, value));
  return found == graph.parameters.end() ? -1 : static_cast<int>(found - graph.parameters.begin());
}

bool Planning::is_fixed(const Graph& graph, ValueId value) const {
  return parameter_of(graph, value) >= first_fixed;
}

Kernel kernel_for(const Node& node) {
  return {.name = std::string(name_of(node)), .reads = node.inputs, .writes = node.outputs};
}

Kernel kernel_for(const Node& node, const Epilogue& epilogue) {
  Kernel kernel = kernel_for(node);
  kernel.writes = {epilogue.output};
  if (epilogue.bias >= 0) kernel.reads.push_back(epilogue.bias);
  if (epilogue.addend >= 0) kernel.reads.push_back(epilogue.addend);
  if (epilogue.may_overwrite_addend) kernel.may_overwrite = {{epilogue.output, epilogue.addend}};
  return kernel;
}

void copy_bytes(const Workers& pool, const void* from, void* to, int64_t count) {
  in_pieces(pool, count, 16 * kElementsPerTask, [&](int64_t first, int64_t size) {
    std::memcpy(static_cast<std::byte*>(to) + first, static_cast<const std::byte*>(from) + first,
                size);
  });
}

void zero_bytes(const Workers& pool, void* to, int64_t count) {
  in_pieces(pool, count, 16 * kElementsPerTask, [&](int64_t first, int64_t size) {
    std::memset(static_cast<std::byte*>(to) + first, 0, size);
  });
}

void sum_parts(const Workers& pool, const float* first, int64_t parts, int64_t size, float* total) {
  const auto add_parts = vector_ops().add_parts;
  in_pieces(pool, size, kElementsPerTask / 4, [&](int64_t start, int64_t count) {
    add_parts(first + start, parts, size, count, total + start);
  });
}

}  // namespace lockstep::cpu
