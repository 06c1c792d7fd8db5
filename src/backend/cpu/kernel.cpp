#include "backend/cpu/kernel.h"

#include "backend/cpu/fusion.h"
#include "backend/cpu/simd/vector_ops.h"
#include "graph/op_rules.h"

namespace lockstep::cpu {
namespace {

constexpr int64_t kCopiedBytes = 16 * kElementsPerTask;

int64_t summed_piece(int64_t parts) {
  return round_up(ceil_div(2 * kElementsPerTask, parts), kWidestVector);
}

Loop loop_in_pieces(int64_t count, int64_t piece, int64_t touches) {
  return {ceil_div(count, piece), memory_time(touches * count),
          memory_time(touches * std::min(piece, count))};
}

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

bool Planning::may_keep(const Graph& graph, ValueId value, int64_t size) const {
  if (size > room_for_frozen) return false;
  const int parameter = parameter_of(graph, value);
  return parameter >= 0 && parameter < count_of(frozen) && frozen[parameter];
}

// A small slice has too little work for a team. Round numbers suit most counts of threads.
int64_t Planning::chunks_of_sum(int64_t elements, int64_t most) const {
  if (is_slice && elements <= 4 * kElementsPerTask) return 1;
  const int64_t chunks = std::max<int64_t>(std::min(elements / kElementsPerTask, most), 1);
  const int64_t round = chunks > 64 ? 64 : chunks > 8 ? 8 : 1;
  return chunks / round * round;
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
  in_pieces(pool, count, kCopiedBytes, [&](int64_t first, int64_t size) {
    std::memcpy(static_cast<std::byte*>(to) + first, static_cast<const std::byte*>(from) + first,
                size);
  });
}

void zero_bytes(const Workers& pool, void* to, int64_t count) {
  in_pieces(pool, count, kCopiedBytes, [&](int64_t first, int64_t size) {
    std::memset(static_cast<std::byte*>(to) + first, 0, size);
  });
}

void sum_parts(const Workers& pool, const float* first, int64_t parts, int64_t size, float* total) {
  const auto add_parts = vector_ops().add_parts;
  in_pieces(pool, size, summed_piece(parts), [&](int64_t start, int64_t count) {
    add_parts(first + start, parts, size, count, total + start);
  });
}

Loop sum_parts_loop(int64_t parts, int64_t size) {
  return loop_in_pieces(size, summed_piece(parts), parts + 1);
}

Loop copy_loop(int64_t bytes) {
  return loop_in_pieces(ceil_div(bytes, sizeof(float)), kCopiedBytes / sizeof(float), 2);
}

}  // namespace lockstep::cpu
