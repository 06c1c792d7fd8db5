#pragma once

#include <array>

#include "core/numbers.h"
#include "graph/op.h"

// The instructions of fused kernels. Each works on one tile, small enough to stay in the L1 cache.
namespace lockstep::cpu {

/// The most lanes that a vector has on any instruction set.
inline constexpr int64_t kWidestVector = kArraySlack / sizeof(float);

/// Whole rows of a matrix.
struct Tile {
  int64_t first_row;
  int64_t rows;
  int64_t columns;
};

struct Instruction {
  using Function = void (*)(const Instruction& instruction, float* const* operands,
                            const Tile& tile);

  Function run = nullptr;
  int output = 0;
  std::array<int, 4> inputs{};
  /// A bit for each input that is one value for the whole tile.
  unsigned scalar_inputs = 0;
  /// Whether it works on one value for each row.
  bool per_row = false;

  int64_t count(const Tile& tile) const { return per_row ? tile.rows : tile.rows * tile.columns; }
};

struct Reducers {
  Instruction::Function each_row;
  // These two fold the tile into their output, which is padded to whole vectors.
  Instruction::Function each_column;
  Instruction::Function all;
};

struct VectorOps {
  /// For an elementwise op or Iota, by the dtype of its last operand and of its result.
  Instruction::Function (*elementwise)(Op op, DType operand, DType result);
  Reducers sum;
  Reducers max;
  // These two fill a tile, and may write a vector past its end.
  Instruction::Function spread_rows;
  Instruction::Function spread_columns;
  void (*add_into)(float* total, const float* values, int64_t count);
};

/// For the best instruction set that this machine has.
const VectorOps& vector_ops();

}  // namespace lockstep::cpu
