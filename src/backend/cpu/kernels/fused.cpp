#include <cmath>
#include <map>

#include "backend/cpu/fusion.h"
#include "backend/cpu/simd/vector_ops.h"

namespace lockstep::cpu {
namespace {

constexpr int64_t kFloatsInPointer = 2;

/// A program of vector instructions, run on tile after tile. Operands are numbered pointers.
struct FusedProgram {
  /// An operand in a value's memory, which moves on by `row_step` with each row.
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
    int operand;
    ValueId value;
    int64_t offset;
    int64_t count;
    bool summing;
  };

  int64_t rows = 0, columns = 0, tile_rows = 0, chunks = 0;
  int operands = 0;
  int64_t register_floats = 0;
  int64_t total_floats = 0;
  std::vector<Stream> streams;
  std::vector<Register> registers;
  std::vector<Total> totals;
  std::vector<Instruction> once_per_chunk;
  std::vector<Instruction> per_tile;
  const VectorOps& ops = vector_ops();

  void operator()(const Frame& frame) const {
    frame.pool.run(chunks,
                   [&](int64_t chunk, float* scratch) { run_chunk(frame, chunk, scratch); });
    for (const Total& total : totals) {
      float* const combined = frame.scratch + total.offset;
      for (int64_t chunk = 1; chunk < chunks; ++chunk) {
        const std::array<float*, 2> pair = {combined, combined + chunk * total_floats};
        const Instruction fold{.output = 0, .inputs = {1}};
        (total.summing ? ops.sum : ops.max).each_column(fold, pair.data(), {0, 1, total.count});
      }
      std::copy_n(combined, total.count, frame.at(total.value));
    }
  }

  void run_chunk(const Frame& frame, int64_t chunk, float* scratch) const {
    const int64_t tiles = ceil_div(rows, tile_rows);
    const int64_t end = std::min(rows, part_start(tiles, chunk + 1, chunks) * tile_rows);
    Tile tile{part_start(tiles, chunk, chunks) * tile_rows, tile_rows, columns};
    auto** const at = reinterpret_cast<float**>(scratch + register_floats);
    for (const Register& held : registers) at[held.operand] = scratch + held.offset;
    for (const Stream& stream : streams)
      at[stream.operand] = frame.at(stream.value) + tile.first_row * stream.row_step;
    for (const Total& total : totals) {
      at[total.operand] = frame.scratch + chunk * total_floats + total.offset;
      std::fill_n(at[total.operand], round_up(total.count, kWidestVector),
                  total.summing ? 0 : -INFINITY);
    }
    for (const Instruction& instruction : once_per_chunk) instruction.run(instruction, at, tile);
    while (true) {
      tile.rows = std::min(tile_rows, end - tile.first_row);
      for (const Instruction& instruction : per_tile) instruction.run(instruction, at, tile);
      tile.first_row += tile_rows;
      if (tile.first_row >= end) return;
      for (const Stream& stream : streams) at[stream.operand] += tile_rows * stream.row_step;
    }
  }
};

class FusionCompiler {
 public:
  FusionCompiler(const Graph& graph, const Fusion& fusion) : graph_(graph), fusion_(fusion) {
    constexpr int64_t kTileElements = 1024;
    constexpr int64_t kMostChunks = 64;
    program_.columns = std::max<int64_t>(fusion.columns, 1);
    program_.rows = fusion.size / program_.columns;
    program_.tile_rows = std::clamp<int64_t>(kTileElements / program_.columns, 1, program_.rows);
    program_.chunks =
        std::clamp<int64_t>(fusion.size / kElementsPerTask, 1,
                            std::min(kMostChunks, ceil_div(program_.rows, program_.tile_rows)));
    for (const FusedNode& node : fusion.nodes) {
      for (const Access& access : node.inputs) last_reader_[access.source] = node.index;
    }
  }

  Kernel compile(const std::vector<bool>& stored) {
    for (const FusedNode& node : fusion_.nodes)
      add_node(node, stored[graph_.nodes()[node.index].output()]);
    kernel_.shared_scratch = program_.chunks * program_.total_floats;
    kernel_.thread_scratch = program_.register_floats + program_.operands * kFloatsInPointer;
    kernel_.run = std::move(program_);
    return std::move(kernel_);
  }

 private:
  int new_register() {
    program_.registers.push_back({program_.operands, program_.register_floats});
    program_.register_floats +=
        round_up(program_.tile_rows * program_.columns, kWidestVector) + kWidestVector;
    return program_.operands++;
  }

  int take_register() {
    if (free_.empty()) return new_register();
    const int operand = free_.back();
    free_.pop_back();
    return operand;
  }

  int add_stream(ValueId value, bool moves) {
    program_.streams.push_back(
        {program_.operands, value, moves ? graph_.elements(value) / program_.rows : 0});
    return program_.operands++;
  }

  /// The operand that holds a value, or the part of it that belongs to the tile if it `moves`.
  int operand_of(ValueId value, bool moves) {
    std::map<ValueId, int>& known = moves ? moving_ : fixed_;
    if (!known.contains(value)) {
      known[value] = add_stream(value, moves);
      kernel_.reads.push_back(value);
    }
    return known[value];
  }

  int read(const Access& access, std::vector<int>& temporaries) {
    if (access.extent == Extent::Whole) return operand_of(access.source, true);
    if (access.extent == Extent::Scalar) return operand_of(access.source, false);
    if (access.extent == Extent::Rows) {
      temporaries.push_back(take_register());
      program_.per_tile.push_back(
          {program_.ops.spread_rows, temporaries.back(), {operand_of(access.source, true)}});
      return temporaries.back();
    }
    if (program_.tile_rows == 1) return operand_of(access.source, false);
    if (!repeated_.contains(access.source)) {
      repeated_[access.source] = new_register();
      program_.once_per_chunk.push_back({program_.ops.spread_columns,
                                         repeated_[access.source],
                                         {operand_of(access.source, false)}});
    }
    return repeated_[access.source];
  }

  Instruction::Function function_of(const FusedNode& fused) const {
    const Node& node = graph_.nodes()[fused.index];
    const Reducers& reducers = node.op == Op::ReduceSum ? program_.ops.sum : program_.ops.max;
    if (fused.output == Extent::Rows) return reducers.each_row;
    if (fused.output == Extent::Columns) return reducers.each_column;
    if (fused.output == Extent::Scalar) return reducers.all;
    const DType result = graph_.type(node.output()).dtype;
    return program_.ops.elementwise(
        node.op, node.inputs.empty() ? result : graph_.type(node.inputs.back()).dtype, result);
  }

  void add_node(const FusedNode& fused, bool stored) {
    const Node& node = graph_.nodes()[fused.index];
    const ValueId value = node.output();
    Instruction instruction{.run = function_of(fused), .per_row = fused.size != fusion_.size};
    std::vector<int> finished;
    for (int i = 0; i < count_of(fused.inputs); ++i) {
      const Access& access = fused.inputs[i];
      instruction.inputs[i] = read(access, finished);
      if (access.extent == Extent::Scalar) instruction.scalar_inputs |= 1U << i;
    }
    for (const Access& access : fused.inputs) {
      if (last_reader_[access.source] == fused.index &&
          std::erase(in_registers_, access.source) > 0)
        finished.push_back(moving_[access.source]);
    }
    // An elementwise op may write where it reads.
    if (fused.output == Extent::Whole) append(free_, std::exchange(finished, {}));

    if (fused.output == Extent::Scalar || fused.output == Extent::Columns) {
      instruction.output = program_.operands++;
      program_.totals.push_back({instruction.output, value, program_.total_floats,
                                 graph_.elements(value), node.op == Op::ReduceSum});
      program_.total_floats += round_up(graph_.elements(value), kWidestVector);
      kernel_.writes.push_back(value);
    } else if (stored) {
      instruction.output = moving_[value] = add_stream(value, true);
      kernel_.writes.push_back(value);
      if (fused.output == Extent::Whole) note_overwrites(fused, value);
    } else {
      instruction.output = moving_[value] = take_register();
      in_registers_.push_back(value);
    }
    append(free_, finished);
    program_.per_tile.push_back(instruction);
  }

  void note_overwrites(const FusedNode& fused, ValueId value) {
    for (const ValueId input : kernel_.reads) {
      const bool read_whole_later =
          std::any_of(fusion_.nodes.begin(), fusion_.nodes.end(), [&](const FusedNode& other) {
            return std::any_of(other.inputs.begin(), other.inputs.end(), [&](const Access& access) {
              return access.source == input &&
                     (other.index > fused.index || access.extent == Extent::Scalar ||
                      access.extent == Extent::Columns);
            });
          });
      if (!read_whole_later && graph_.elements(input) == graph_.elements(value))
        kernel_.may_overwrite.emplace_back(value, input);
    }
  }

  const Graph& graph_;
  const Fusion& fusion_;
  FusedProgram program_;
  Kernel kernel_{"fused"};
  std::map<ValueId, int> last_reader_;
  std::map<ValueId, int> moving_;
  std::map<ValueId, int> fixed_;
  std::map<ValueId, int> repeated_;
  std::vector<ValueId> in_registers_;
  std::vector<int> free_;
};

}  // namespace

Kernel plan_fusion(const Graph& graph, const Fusion& fusion, const std::vector<bool>& stored) {
  return FusionCompiler(graph, fusion).compile(stored);
}

}  // namespace lockstep::cpu
