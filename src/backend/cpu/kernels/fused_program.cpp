#include "backend/cpu/kernels/fused_program.h"

#include <cmath>
#include <utility>

namespace lockstep::cpu {
namespace {

/// What a chain does for an op: when it holds the first operand, and when it holds the second.
std::optional<std::array<ChainOp::Action, 2>> chain_actions(Op op, DType operand_dtype) {
  using enum ChainOp::Action;
  if (op == Op::Select) return {{Choose, Choose}};
  if (!is_float(operand_dtype)) return std::nullopt;
  switch (op) {
    case Op::Add: return {{Add, Add}};
    case Op::Sub: return {{Sub, SubFrom}};
    case Op::Mul: return {{Mul, Mul}};
    case Op::Div: return {{Div, DivInto}};
    case Op::Less: return {{Less, Greater}};
    case Op::LessEqual: return {{AtMost, AtLeast}};
    case Op::Equal: return {{Equal, Equal}};
    case Op::Neg: return {{Neg, Neg}};
    case Op::Abs: return {{Abs, Abs}};
    case Op::Sqrt: return {{Sqrt, Sqrt}};
    case Op::Relu: return {{Relu, Relu}};
    default: return std::nullopt;
  }
}

float* moved(float* place, int64_t bytes) {
  return reinterpret_cast<float*>(reinterpret_cast<std::byte*>(place) + bytes);
}

}  // namespace

void FusedProgram::Total::start(float* sums) const {
  for (int64_t first = 0; first < count; first += kWidestVector)
    std::fill_n(sums + first, kWidestVector, summing ? 0 : -INFINITY);
}

// Rows must end with a vector, or a store at the end of one would reach into the next.
bool FusedProgram::takes_row_inputs(Op op, DType operand_dtype) const {
  constexpr int64_t kLeastColumns = 96;
  return chain_actions(op, operand_dtype) && columns % kWidestVector == 0 &&
         columns >= kLeastColumns;
}

std::vector<ChainOp>& FusedProgram::open_chain(bool per_row) {
  if (per_tile.empty() || per_tile.back().chain.empty() || per_tile.back().per_row != per_row)
    per_tile.push_back({.run = ops.chain, .per_row = per_row});
  return per_tile.back().chain;
}

void FusedProgram::load_bfloats(int stream, int held, bool per_row) {
  using enum ChainOp::Action;
  append(open_chain(per_row), std::array<ChainOp, 2>{{{LoadBFloat16, {stream}}, {Store, {held}}}});
}

void FusedProgram::apply(const ChainOp& op, int held, bool per_row) {
  using enum ChainOp::Action;
  std::vector<ChainOp>& chain = open_chain(per_row);
  if (chain.empty() || chain.back().operand.number != held)
    append(chain, std::array<ChainOp, 2>{{{Load, {held}}, {Store, {held}}}});
  chain.insert(chain.end() - 1, op);
}

void FusedProgram::add(Op op, DType operand_dtype, const Instruction& instruction,
                       const std::vector<int>& finished) {
  using enum ChainOp::Action;
  const auto actions = chain_actions(op, operand_dtype);
  const bool only_moves = instruction.run == nullptr && op == Op::Convert;
  if (!actions && !only_moves) return per_tile.push_back(instruction);
  std::vector<ChainOp>& chain = open_chain(instruction.per_row);
  per_tile.back().row_inputs |= instruction.row_inputs;
  const auto operand = [&](int i) {
    return ChainOp::Operand{instruction.inputs[i], (instruction.scalar_inputs >> i & 1U) != 0,
                            (instruction.row_inputs >> i & 1U) != 0};
  };
  const auto is_held = [&](int i) {
    return !chain.empty() && i < instruction.input_count &&
           chain.back().operand.number == instruction.inputs[i];
  };
  const bool chooses = op == Op::Select;
  const int held = !is_held(0) && is_held(1) && !chooses ? 1 : 0;
  const bool squares = op == Op::Mul && instruction.inputs[0] == instruction.inputs[1];
  const bool is_read_again = (is_held(1 - held) && !squares) || is_held(2);
  if (!is_held(held)) {
    chain.push_back({Load, operand(held)});
  } else if (contains(finished, instruction.inputs[held]) && !is_read_again) {
    chain.pop_back();
  }
  if (actions)
    chain.push_back({squares ? Square : (*actions)[held], operand(1 - held), operand(2)});
  chain.push_back({instruction.is_output_padded ? Store : StoreExactly, {instruction.output}});
}

void FusedProgram::cut_totals() {
  const int64_t width = round_up(ceil_div(kElementsPerTask, chunks), kWidestVector);
  for (int total = 0; total < count_of(totals); ++total) {
    for (int64_t first = 0; first < totals[total].count; first += width)
      total_pieces.push_back({total, first, std::min(width, totals[total].count - first)});
  }
}

std::vector<Loop> FusedProgram::loops(int64_t nodes) const {
  double row_time = arithmetic_time(nodes * columns);
  const int64_t each_chunk_touches =
      total_floats + std::ssize(once_per_chunk) * tile_rows * columns;
  for (const Stream& stream : streams) row_time += memory_time(stream.row_step) / sizeof(float);
  Loop combining;
  for (const TotalPiece& piece : total_pieces)
    combining.add_task(memory_time(chunks * piece.count));
  Loop tiled = Loop::over(rows, chunks, row_time, memory_time(each_chunk_touches));
  tiled.longest =
      static_cast<double>(std::min(rows, ceil_div(tiles, chunks) * tile_rows)) * row_time +
      memory_time(each_chunk_touches);
  return {Loop::serial(memory_time(2 * list_floats)), tiled,
          combining.shared_if(is_combining_shared())};
}

void FusedProgram::prefetch_streams() {
  std::vector<int> waiting;
  for (const Stream& stream : streams) {
    if (stream.row_step == columns * int64_t{sizeof(float)}) waiting.push_back(stream.operand);
  }
  for (Instruction& instruction : per_tile) {
    for (const ChainOp& op : std::vector(instruction.chain)) {
      if (op.action != ChainOp::Action::StoreExactly && std::erase(waiting, op.operand.number) > 0)
        instruction.chain.push_back({ChainOp::Action::Prefetch, op.operand});
    }
  }
}

void FusedProgram::prefetch_results() {
  for (Instruction& instruction : per_tile) {
    for (const ChainOp& op : std::vector(instruction.chain)) {
      if (op.action == ChainOp::Action::StoreExactly && !instruction.per_row)
        instruction.chain.push_back({ChainOp::Action::PrefetchForWrite, op.operand});
    }
  }
}

void FusedProgram::operator()(const Frame& frame) const {
  // From the last index, so that each list runs in the order of the indices.
  for (const RowLists& list : lists) {
    auto* const heads = reinterpret_cast<int32_t*>(memory_of(frame, list));
    std::fill_n(heads, list.height, -1);
    for (auto i = static_cast<int32_t>(list.count - 1); i >= 0; --i) {
      const int64_t row =
          std::clamp<int64_t>(frame.at<int32_t>(list.indices)[i], 0, list.height - 1);
      heads[list.height + i] = std::exchange(heads[row], i);
    }
  }
  frame.pool.run(chunks, [&](int64_t chunk, float* scratch) { run_chunk(frame, chunk, scratch); });
  frame.pool.run(std::ssize(total_pieces), is_combining_shared(),
                 [&](int64_t piece, float* /*scratch*/) { combine(frame, total_pieces[piece]); });
}

void FusedProgram::combine(const Frame& frame, const TotalPiece& piece) const {
  const Total& total = totals[piece.total];
  float* const combined = frame.scratch + total.offset + piece.first;
  const Instruction fold{.output = 0, .inputs = {1}};
  for (int64_t chunk = 1; chunk < chunks; ++chunk) {
    const std::array<float*, 2> pair = {combined, combined + chunk * total_floats};
    (total.summing ? ops.sum : ops.max).each_column(fold, pair.data(), {0, 1, piece.count});
  }
  std::copy_n(combined, piece.count, frame.at(total.value) + piece.first);
}

std::vector<KernelOperand> FusedProgram::fixed_operands() const {
  std::vector<KernelOperand> table(operands);
  for (const Stream& stream : streams) table[stream.operand].value = stream.value;
  for (const Total& total : totals) table[total.operand].offset = total.offset;
  for (const Register& held : registers) table[held.operand].offset = total_floats + held.offset;
  return table;
}

void FusedProgram::run_with_fixed_operands(const Frame& frame) const {
  const Tile tile{0, rows, columns};
  float* const* const at = frame.operands;
  for (const Total& total : totals) total.start(at[total.operand]);
  for (const Instruction& instruction : per_tile) instruction.run(instruction, at, tile);
  for (const Total& total : totals) {
    if (total.count == 1) {
      *frame.at(total.value) = *at[total.operand];
    } else {
      std::copy_n(at[total.operand], total.count, frame.at(total.value));
    }
  }
}

void FusedProgram::run_chunk(const Frame& frame, int64_t chunk, float* scratch) const {
  auto** const at = reinterpret_cast<float**>(scratch + register_floats);
  for (const Total& total : totals) {
    at[total.operand] = frame.scratch + chunk * total_floats + total.offset;
    total.start(at[total.operand]);
  }
  for (const RowLists& list : lists) {
    at[list.operand] = memory_of(frame, list);
    at[list.operand + 1] = memory_of(frame, list) + list.height;
  }
  const int64_t first = part_start(tiles, chunk, chunks) * tile_rows;
  const int64_t end = std::min(rows, part_start(tiles, chunk + 1, chunks) * tile_rows);
  Tile tile{first, tile_rows, columns};
  for (const Register& held : registers) at[held.operand] = scratch + held.offset;
  for (const Stream& stream : streams)
    at[stream.operand] = moved(frame.at(stream.value), first * stream.row_step);
  for (const Instruction& instruction : once_per_chunk) instruction.run(instruction, at, tile);
  while (true) {
    tile.rows = std::min(tile_rows, end - tile.first_row);
    for (const Instruction& instruction : per_tile) instruction.run(instruction, at, tile);
    tile.first_row += tile_rows;
    if (tile.first_row >= end) return;
    for (const Stream& stream : streams)
      at[stream.operand] = moved(at[stream.operand], tile_rows * stream.row_step);
  }
}

}  // namespace lockstep::cpu
