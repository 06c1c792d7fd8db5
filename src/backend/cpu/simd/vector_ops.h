#pragma once

#include <array>
#include <span>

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

/// One op of a chain, on the value that the chain holds.
struct ChainOp {
  enum class Action : std::uint8_t {
    Prefetch,
    PrefetchForWrite,
    Load,
    Store,
    StoreExactly,
    LoadBFloat16,
    StoreBFloat16,
    RoundToBFloat16,
    Add,
    Sub,
    SubFrom,
    Mul,
    Div,
    DivInto,
    Less,
    Greater,
    AtMost,
    AtLeast,
    Equal,
    Square,
    Neg,
    Abs,
    Sqrt,
    Relu,
    Choose,
  };
  struct Operand {
    int number = 0;
    bool is_scalar = false;
    /// Whether it has a scalar for each row.
    bool is_per_row = false;
  };

  Action action;
  Operand operand{};
  /// What Choose takes where the held value is false.
  Operand otherwise{};
};

struct Instruction {
  using Function = void (*)(const Instruction& instruction, float* const* operands,
                            const Tile& tile);

  Function run = nullptr;
  int output = 0;
  std::array<int, 4> inputs{};
  int input_count = 0;
  /// A bit for each input that is one value for the whole tile.
  unsigned scalar_inputs = 0;
  /// Of those, the ones that have a value for each row instead. Only a chain takes them.
  unsigned row_inputs = 0;
  /// Whether it works on one value for each row.
  bool per_row = false;
  /// Whether it may write the whole of a last vector, which the next load then need not wait for.
  bool is_output_padded = false;
  /// Of the rows of a scatter; or of a widened value that all tiles share.
  int64_t width = 0;
  /// Of a chain, which has no other operands.
  std::vector<ChainOp> chain{};

  int64_t first(const Tile& tile) const {
    return per_row ? tile.first_row : tile.first_row * tile.columns;
  }
  int64_t count(const Tile& tile) const { return per_row ? tile.rows : tile.rows * tile.columns; }
};

struct Reducers {
  Instruction::Function each_row;
  // These two fold the tile into their output, which is padded to whole vectors.
  Instruction::Function each_column;
  Instruction::Function all;
};

/// Between a dtype as memory holds it, and its 32 bits in a register.
struct Narrow {
  Instruction::Function widen;
  Instruction::Function narrow;
};

struct VectorOps {
  /// For an elementwise op or Iota, by the dtype of its last operand and of its result.
  Instruction::Function (*elementwise)(Op op, DType operand, DType result);
  Instruction::Function chain;
  /// Its operands: the rows to add, the head of each result row's list, and each row's successor.
  Instruction::Function scatter;
  /// Of each row.
  Instruction::Function softmax;
  Reducers sum;
  Reducers sum_of_products;
  Reducers max;
  // These two fill a tile, and may write a vector past its end.
  Instruction::Function spread_rows;
  Instruction::Function spread_columns;
  Narrow booleans;
  /// For a value that all tiles share. A chain loads and stores the others.
  Instruction::Function widen_bfloats;
  void (*add_into)(float* total, const float* values, int64_t count);
  /// Adds `parts` arrays of `count` that lie `step` apart, in order.
  void (*add_parts)(const float* first, int64_t parts, int64_t step, int64_t count, float* total);
};

/// For the best instruction set that this machine has.
const VectorOps& vector_ops();

}  // namespace lockstep::cpu
