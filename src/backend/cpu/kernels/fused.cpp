#include <map>

#include "backend/cpu/fusion.h"
#include "backend/cpu/kernels/fused_program.h"

namespace lockstep::cpu {
namespace {

constexpr int64_t kFloatsInPointer = 2;

/// Whether the result of an op on bfloat16 may need more digits than that has.
bool needs_rounding(const Graph& graph, const Node& node) {
  using enum Op;
  constexpr std::array kExact = {Neg, Abs, Sign, Relu, Max, Min, Select, Floor, Round};
  return graph.type(node.output()).dtype == DType::BFloat16 && !contains(kExact, node.op);
}

struct CompiledFusion {
  /// All of it but its function.
  Kernel kernel;
  FusedProgram program;
};

class FusionCompiler {
 public:
  FusionCompiler(const Graph& graph, const Fusion& fusion, const Planning& planning)
      : graph_(graph), fusion_(fusion), planning_(planning) {
    constexpr int64_t kTileElements = 1024;
    program_.columns = std::max<int64_t>(fusion.columns, 1);
    program_.rows = fusion.size / program_.columns;
    program_.tile_rows = std::clamp<int64_t>(kTileElements / program_.columns, 1, program_.rows);
    program_.tiles = ceil_div(program_.rows, program_.tile_rows);
    for (const FusedNode& node : fusion.nodes) {
      for (const Access& access : node.inputs) last_reader_[access.source] = node.index;
    }
  }

  CompiledFusion compile(const std::vector<bool>& stored) {
    for (const FusedNode& node : fusion_.nodes)
      add_node(node, stored[graph_.nodes()[node.index].output()]);
    program_.chunks = choose_chunks();
    program_.cut_totals();
    kernel_.loops = program_.loops(count_of(fusion_.nodes));
    kernel_.shared_scratch = program_.chunks * program_.total_floats + program_.list_floats;
    kernel_.thread_scratch = program_.register_floats + program_.operands * kFloatsInPointer;
    if (!planning_.is_slice && fusion_.size >= 8 * kElementsPerTask) program_.prefetch_streams();
    return {std::move(kernel_), std::move(program_)};
  }

 private:
  /// Only where nothing is summed across chunks may their number follow the threads.
  int64_t choose_chunks() const {
    constexpr int64_t kMostWithTotals = 64;
    constexpr int64_t kChunksPerThread = 16;
    if (!program_.totals.empty())
      return planning_.chunks_of_sum(fusion_.size, std::min(kMostWithTotals, program_.tiles));
    const int64_t threads = planning_.threads;
    const int64_t most = std::min(fusion_.size / kElementsPerTask, program_.tiles);
    if (threads == 1 || most <= 1) return 1;
    return most < threads ? most : std::min(most / threads, kChunksPerThread) * threads;
  }

  int new_register() {
    program_.registers.push_back({program_.operands, program_.register_floats});
    program_.register_floats +=
        round_up(program_.tile_rows * program_.columns, kWidestVector) + kWidestVector;
    return program_.operands++;
  }

  /// A value for each row never shares its register with a whole one, since a chain that goes row
  /// by row would overwrite it early.
  int take_register(bool per_row = false) {
    const auto found = std::find_if(free_.rbegin(), free_.rend(),
                                    [&](int operand) { return is_per_row_[operand] == per_row; });
    const int operand = found == free_.rend() ? new_register() : *found;
    std::erase(free_, operand);
    is_per_row_[operand] = per_row;
    return operand;
  }

  int add_stream(ValueId value, bool moves) {
    program_.streams.push_back(
        {program_.operands, value, moves ? byte_size(graph_.type(value)) / program_.rows : 0});
    return program_.operands++;
  }

  /// The operand that holds a value, or the part of it that belongs to the tile if it `moves`.
  int operand_of(ValueId value, bool moves) {
    std::map<ValueId, int>& known = moves ? moving_ : fixed_;
    if (!known.contains(value)) {
      known[value] = add_stream(value, moves);
      kernel_.reads.push_back(value);
      if (is_narrow(value)) known[value] = widen(value, known[value], moves);
    }
    return known[value];
  }

  bool is_narrow(ValueId value) const { return size_of(graph_.type(value).dtype) < sizeof(float); }
  bool is_per_row(ValueId value) const { return graph_.elements(value) != fusion_.size; }
  bool is_boolean(ValueId value) const { return graph_.type(value).dtype == DType::Bool; }

  /// The register that holds a stream's elements in 32 bits.
  int widen(ValueId value, int stream, bool moves) {
    const Instruction instruction{
        .run = is_boolean(value) ? program_.ops.booleans.widen : program_.ops.widen_bfloats,
        .output = moves ? take_register(is_per_row(value)) : new_register(),
        .inputs = {stream},
        .per_row = is_per_row(value),
        .width = moves ? 0 : graph_.elements(value)};
    if (moves && !is_boolean(value)) {
      program_.load_bfloats(stream, instruction.output, instruction.per_row);
    } else {
      (moves ? program_.per_tile : program_.once_per_chunk).push_back(instruction);
    }
    if (moves) in_registers_.push_back(value);
    return instruction.output;
  }

  void store_narrow(const FusedNode& fused, ValueId value) {
    const int stream = add_stream(value, true);
    if (is_boolean(value)) {
      program_.per_tile.push_back({.run = program_.ops.booleans.narrow,
                                   .output = stream,
                                   .inputs = {moving_[value]},
                                   .per_row = is_per_row(value)});
    } else {
      program_.apply({ChainOp::Action::StoreBFloat16, {stream}}, moving_[value], is_per_row(value));
    }
    kernel_.writes.push_back(value);
    note_overwrites(fused, value);
  }

  int read(const Access& access, std::vector<int>& temporaries) {
    if (access.extent == Extent::Whole) return operand_of(access.source, true);
    if (access.extent == Extent::Scalar || access.extent == Extent::Scattered)
      return operand_of(access.source, false);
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
    const Reducers& reducers = node.op != Op::ReduceSum   ? program_.ops.max
                               : fused.inputs.size() == 1 ? program_.ops.sum
                                                          : program_.ops.sum_of_products;
    if (node.op == Op::ScatterAdd) return program_.ops.scatter;
    if (node.op == Op::Softmax) return program_.ops.softmax;
    if (fused.output == Extent::Rows) return reducers.each_row;
    if (fused.output == Extent::Columns) return reducers.each_column;
    if (fused.output == Extent::Scalar) return reducers.all;
    const DType result = graph_.type(node.output()).dtype;
    return program_.ops.elementwise(
        node.op, node.inputs.empty() ? result : graph_.type(node.inputs.back()).dtype, result);
  }

  /// Gives a scatter its lists in place of its indices.
  void add_row_lists(const Node& node, Instruction& instruction) {
    const int64_t height = graph_.shape(node.output())[0];
    const int64_t count = graph_.elements(node.inputs[1]);
    instruction.width = graph_.elements(node.output()) / height;
    instruction.inputs[1] = program_.operands++;
    instruction.inputs[2] = program_.operands++;
    program_.lists.push_back(
        {instruction.inputs[1], node.inputs[1], program_.list_floats, height, count});
    program_.list_floats += height + count;
  }

  void add_node(const FusedNode& fused, bool stored) {
    const Node& node = graph_.nodes()[fused.index];
    const ValueId value = node.output();
    Instruction instruction{.run = function_of(fused),
                            .input_count = count_of(fused.inputs),
                            .per_row = fused.size != fusion_.size,
                            .is_output_padded = !stored || is_narrow(value)};
    const DType dtype = graph_.type(node.inputs.empty() ? value : node.inputs.back()).dtype;
    std::vector<int> finished;
    for (int i = 0; i < count_of(fused.inputs); ++i) {
      const Access& access = fused.inputs[i];
      const bool by_row =
          access.extent == Extent::Rows && program_.takes_row_inputs(node.op, dtype);
      instruction.inputs[i] = by_row ? operand_of(access.source, true) : read(access, finished);
      if (by_row) instruction.row_inputs |= 1U << i;
      if (by_row || access.extent == Extent::Scalar) instruction.scalar_inputs |= 1U << i;
    }
    if (node.op == Op::ScatterAdd) add_row_lists(node, instruction);
    for (const Access& access : fused.inputs) {
      if (last_reader_[access.source] != fused.index ||
          std::erase(in_registers_, access.source) == 0)
        continue;
      finished.push_back(moving_[access.source]);
    }
    // An elementwise op may write where it reads.
    if (fused.output == Extent::Whole) append(free_, finished);

    if (fused.output == Extent::Scalar || fused.output == Extent::Columns) {
      instruction.output = program_.operands++;
      program_.totals.push_back({instruction.output, value, program_.total_floats,
                                 graph_.elements(value), node.op == Op::ReduceSum});
      program_.total_floats += round_up(graph_.elements(value), kWidestVector);
      kernel_.writes.push_back(value);
    } else if (stored && !is_narrow(value)) {
      instruction.output = moving_[value] = add_stream(value, true);
      kernel_.writes.push_back(value);
      if (fused.output == Extent::Whole) note_overwrites(fused, value);
    } else {
      instruction.output = moving_[value] = take_register(is_per_row(value));
      in_registers_.push_back(value);
    }
    if (fused.output != Extent::Whole) append(free_, finished);
    program_.add(node.op, dtype, instruction, finished);
    if (needs_rounding(graph_, node))
      program_.apply({ChainOp::Action::RoundToBFloat16}, instruction.output, instruction.per_row);
    if (stored && is_narrow(value)) store_narrow(fused, value);
  }

  void note_overwrites(const FusedNode& fused, ValueId value) {
    for (const ValueId input : kernel_.reads) {
      const bool read_whole_later =
          std::any_of(fusion_.nodes.begin(), fusion_.nodes.end(), [&](const FusedNode& other) {
            return std::any_of(other.inputs.begin(), other.inputs.end(), [&](const Access& access) {
              return access.source == input &&
                     (other.index > fused.index ||
                      (access.extent != Extent::Whole && access.extent != Extent::Rows));
            });
          });
      if (!read_whole_later && graph_.elements(input) == graph_.elements(value) &&
          byte_size(graph_.type(input)) == byte_size(graph_.type(value)))
        kernel_.may_overwrite.emplace_back(value, input);
    }
  }

  const Graph& graph_;
  const Fusion& fusion_;
  const Planning& planning_;
  FusedProgram program_;
  Kernel kernel_{"fused"};
  std::map<ValueId, int> last_reader_;
  std::map<ValueId, int> moving_;
  std::map<ValueId, int> fixed_;
  std::map<ValueId, int> repeated_;
  std::vector<ValueId> in_registers_;
  std::vector<int> free_;
  std::map<int, bool> is_per_row_;
};

/// A product that only sums read is left to them, and they get its two inputs.
Fusion with_products_in_sums(const Graph& graph, Fusion fusion, const std::vector<bool>& stored) {
  for (auto product = fusion.nodes.begin(); product != fusion.nodes.end();) {
    const Node& node = graph.nodes()[product->index];
    const auto reads_it = [&](const FusedNode& other) {
      return std::ranges::count(other.inputs, node.output(), &Access::source) > 0;
    };
    const auto needs_it = [&](const FusedNode& other) {
      return reads_it(other) && graph.nodes()[other.index].op != Op::ReduceSum;
    };
    if (node.op != Op::Mul || stored[node.output()] || needs_rounding(graph, node) ||
        std::ranges::count(product->inputs, Extent::Whole, &Access::extent) != 2 ||
        std::ranges::any_of(fusion.nodes, needs_it)) {
      ++product;
      continue;
    }
    for (FusedNode& other : fusion.nodes) {
      if (reads_it(other)) other.inputs = product->inputs;
    }
    product = fusion.nodes.erase(product);
  }
  return fusion;
}

}  // namespace

Kernel plan_fusion(const Graph& graph, const Fusion& fusion, const std::vector<bool>& stored,
                   const Planning& planning) {
  CompiledFusion compiled =
      FusionCompiler(graph, with_products_in_sums(graph, fusion, stored), planning).compile(stored);
  if (FusedProgram& program = compiled.program; program.tiles == 1 && program.lists.empty()) {
    Kernel& kernel = compiled.kernel;
    kernel.operands = program.fixed_operands();
    kernel.shared_scratch += program.register_floats;
    kernel.thread_scratch = 0;
    program.per_tile.insert(program.per_tile.begin(), program.once_per_chunk.begin(),
                            program.once_per_chunk.end());
    kernel.run = [one = std::move(program)](const Frame& frame) {
      one.run_with_fixed_operands(frame);
    };
    return std::move(kernel);
  }
  if (planning.threads > 1 && compiled.program.chunks > 1) compiled.program.prefetch_results();
  compiled.kernel.run = std::move(compiled.program);
  return std::move(compiled.kernel);
}

}  // namespace lockstep::cpu
