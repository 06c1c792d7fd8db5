#pragma once

#include "backend/cpu/fusion.h"
#include "backend/cpu/simd/vector_ops.h"

namespace lockstep::cpu {

/// A program of vector instructions, run on tile after tile. Operands are numbered pointers.
struct FusedProgram {
  /// An operand in a value's memory, which moves on by `row_step` with each row.
  struct Stream {
    int operand;
    ValueId value;
    int64_t row_step;
    bool is_read = false;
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

  /// For each row of a scatter's result, a linked list of the indices that name it. The heads are
  /// one operand, and the links the next.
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
  std::vector<Instruction> once_per_chunk;
  std::vector<Instruction> per_tile;
  const VectorOps& ops = vector_ops();

  void operator()(const Frame& frame) const;
  /// For a program of one tile and no lists, with its registers after its totals in the shared
  /// scratch.
  std::vector<KernelOperand> fixed_operands() const;
  void run_with_fixed_operands(const Frame& frame) const;
  /// A value of which only the rows at hand exist.
  struct Part {
    ValueId value = -1;
    float* rows = nullptr;
  };
  /// Runs on the rows from `first` up to `end`. A program with totals runs only as a whole.
  void run_on(const Frame& frame, int64_t first, int64_t end, const Part& part,
              float* scratch) const;
  /// Whether an op runs faster row by row than with its values for each row spread over the tile.
  bool takes_row_inputs(Op op, DType operand_dtype) const;
  /// Adds an instruction. A cheap op joins the chain before it where it can.
  void add(Op op, DType operand_dtype, const Instruction& instruction, bool frees_last_result);

  /// After the last `add`. Cuts the chains where straight code can take over, and returns the name
  /// of the last such code, if any.
  std::string use_phrases();
  /// For streams that come from beyond the L2 cache.
  void fetch_streams_ahead();
  /// For results that take the place of what other cores have read.
  void claim_results_ahead();

 private:
  float* memory_of(const Frame& frame, const RowLists& list) const {
    return frame.scratch + chunks * total_floats + list.offset;
  }
  void run_chunk(const Frame& frame, int64_t chunk, float* scratch) const;
};

struct CompiledFusion {
  /// All of it but its function.
  Kernel kernel;
  FusedProgram program;
};

/// `is_alone` says that one thread will run all of it.
CompiledFusion compile_fusion(const Graph& graph, const Fusion& fusion,
                              const std::vector<bool>& stored, bool is_alone);

}  // namespace lockstep::cpu
