#pragma once

#include "backend/cpu/fusion.h"
#include "backend/cpu/simd/vector_ops.h"

namespace lockstep::cpu {

/// A program of vector instructions, run on tile after tile. Operands are numbered pointers.
struct FusedProgram {
  /// An operand in a value's memory, which moves on by `row_step` bytes with each row.
  struct Stream {
    int operand;
    ValueId value;
    int64_t row_step;
  };
  /// An operand in the thread's scratch.
  struct Register {
    int operand;
    int64_t offset;
  };
  /// A reduction across tiles. Each chunk of rows has its own, and they are combined in order.
  struct Total {
    void start(float* sums) const;

    int operand;
    ValueId value;
    int64_t offset;
    int64_t count;
    bool summing;
  };

  /// Some columns of a total, which one task combines.
  struct TotalPiece {
    int total;
    int64_t first, count;
  };

  /// For each row of a scatter's result, a linked list of the indices that name it. The heads are
  /// one operand, and the successors the next.
  struct RowLists {
    int operand;
    ValueId indices;
    int64_t offset;
    int64_t height;
    int64_t count;
  };

  int64_t rows = 0, columns = 0, tile_rows = 0, tiles = 0, chunks = 0;
  int operands = 0;
  int64_t register_floats = 0;
  int64_t total_floats = 0;
  int64_t list_floats = 0;
  std::vector<RowLists> lists;
  std::vector<Stream> streams;
  std::vector<Register> registers;
  std::vector<Total> totals;
  std::vector<TotalPiece> total_pieces;
  std::vector<Instruction> once_per_chunk;
  std::vector<Instruction> per_tile;
  const VectorOps& ops = vector_ops();

  void operator()(const Frame& frame) const;
  /// For a program of one tile and no lists, with its registers after its totals in the shared
  /// scratch.
  std::vector<KernelOperand> fixed_operands() const;
  void run_with_fixed_operands(const Frame& frame) const;
  /// Whether an op runs faster row by row than with its values for each row spread over the tile.
  bool takes_row_inputs(Op op, DType operand_dtype) const;
  /// Adds an instruction. A cheap op joins the chain before it where it can. Nothing later reads
  /// the `finished` registers.
  void add(Op op, DType operand_dtype, const Instruction& instruction,
           const std::vector<int>& finished);
  /// Fills a register from a stream of bfloat16.
  void load_bfloats(int stream, int held, bool per_row);
  /// Rounds or stores a register, which keeps the result.
  void apply(const ChainOp& op, int held, bool per_row);

  /// Once `chunks` and `totals` are final.
  void cut_totals();
  /// For a fusion of so many nodes.
  std::vector<Loop> loops(int64_t nodes) const;
  /// For streams that come from beyond the L2 cache.
  void prefetch_streams();
  /// For results that take the place of what other cores have read.
  void prefetch_results();

 private:
  /// The one that the last instruction is, or else a new one.
  std::vector<ChainOp>& open_chain(bool per_row);
  float* memory_of(const Frame& frame, const RowLists& list) const {
    return frame.scratch + chunks * total_floats + list.offset;
  }
  bool is_combining_shared() const { return chunks * total_floats > 2 * kElementsPerTask; }
  void combine(const Frame& frame, const TotalPiece& piece) const;
  void run_chunk(const Frame& frame, int64_t chunk, float* scratch) const;
};

}  // namespace lockstep::cpu
