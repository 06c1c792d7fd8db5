#pragma once

#include <optional>

#include "backend/cpu/kernel.h"

// A fused kernel sees its values as one matrix, and works through it in tiles of whole rows.
// Elementwise ops, sums along rows, and broadcasts of either kind then need no trip to memory.
namespace lockstep::cpu {

constexpr bool is_view(Op op) { return op == Op::Reshape || op == Op::Broadcast; }

/// The value whose memory holds `value`, since a reshape moves nothing.
ValueId storage_of(const Graph& graph, ValueId value);

/// Whether the node is elementwise, and a fused kernel has an instruction for it. Those hold every
/// value in 32 bits, and widen booleans and bfloat16 as they read them.
bool is_tuned_elementwise(const Graph& graph, const Node& node);

/// How a small value stands to the matrix: one number, one for each row, or one for each column.
/// Of a scattered value, each tile may need any part.
enum class Extent : std::uint8_t { Whole, Scalar, Rows, Columns, Scattered };

struct Access {
  ValueId source;
  Extent extent = Extent::Whole;
  /// The width that the matrix must have, or 0.
  int64_t columns = 0;
};

/// How to read `value` without storing a broadcast, where that is possible.
Access access_to(const Graph& graph, ValueId value);

struct FusedNode {
  int index;
  std::vector<Access> inputs;
  /// The elements that it works through.
  int64_t size;
  int64_t columns = 0;
  /// What a reduction leaves.
  Extent output = Extent::Whole;
};

struct Fusion {
  /// In the order of the graph.
  std::vector<FusedNode> nodes;
  int64_t size = 0;
  int64_t columns = 0;
};

/// What becomes one kernel: a fusion, or a node with its epilogue.
struct Unit {
  Fusion fusion;
  int node = -1;
  Epilogue epilogue;
};

/// The units in an order to run them. Parameters, constants, reshapes and broadcasts have none.
std::vector<Unit> group_into_units(const Graph& graph);

/// `stored` marks the values that something outside the fusion reads.
Kernel plan_fusion(const Graph& graph, const Fusion& fusion, const std::vector<bool>& stored,
                   const Planning& planning);

}  // namespace lockstep::cpu
