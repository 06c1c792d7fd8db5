#include "backend/cpu/kernels/fused_program.h"

#include <cmath>
#include <map>
#include <utility>

namespace lockstep::cpu {
namespace {

/// What a chain does for an op: when it holds the first operand, and when it holds the second.
std::optional<std::array<Link::Action, 2>> chain_actions(Op op, DType operand_dtype) {
  using enum Link::Action;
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

/// `is_single` says that every operand has one value.
std::vector<Link>::const_iterator find_pattern(const std::vector<Link>& links,
                                               std::span<const LinkPattern> pattern,
                                               bool is_single) {
  for (auto first = links.begin(); links.end() - first >= std::ssize(pattern); ++first) {
    std::map<char, int> roles;
    std::map<int, char> stored_as;
    const auto fits = [&](const LinkPattern& wanted, const Link& link) {
      if (link.action != wanted.action || wanted.role == 0) return link.action == wanted.action;
      if (link.action == Link::Action::Store || link.action == Link::Action::StoreExactly)
        stored_as[link.operand.number] = wanted.role;
      // Straight code passes a result on under its own role, and reads all others from memory.
      const auto stored = stored_as.find(link.operand.number);
      if (stored != stored_as.end() && stored->second != wanted.role) return false;
      return (is_single || link.operand.is_scalar == wanted.is_scalar) &&
             !link.operand.is_per_row &&
             roles.try_emplace(wanted.role, link.operand.number).first->second ==
                 link.operand.number;
    };
    if (std::equal(pattern.begin(), pattern.end(), first, fits)) return first;
  }
  return links.end();
}

/// Whether an operand is read before it is written, once `done` links of the first instruction
/// have run.
bool is_read_from(std::span<const Instruction> instructions, int64_t done, int operand) {
  for (const Instruction& instruction : instructions) {
    if (contains(std::span(instruction.inputs).first(instruction.input_count), operand))
      return true;
    if (instruction.links.empty() && instruction.output == operand) return false;
    for (const Link& link : std::span(instruction.links).subspan(std::exchange(done, 0))) {
      if (link.operand.number == operand) return link.action != Link::Action::Store;
      if (link.action == Link::Action::Choose && link.otherwise.number == operand) return true;
    }
  }
  return false;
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

void FusedProgram::add(Op op, DType operand_dtype, const Instruction& instruction,
                       bool frees_last_result) {
  using enum Link::Action;
  const auto actions = chain_actions(op, operand_dtype);
  if (!actions) return per_tile.push_back(instruction);
  if (per_tile.empty() || per_tile.back().links.empty() ||
      per_tile.back().per_row != instruction.per_row)
    per_tile.push_back({.run = ops.chain, .per_row = instruction.per_row});
  per_tile.back().row_inputs |= instruction.row_inputs;
  std::vector<Link>& links = per_tile.back().links;
  const auto operand = [&](int i) {
    return Link::Operand{instruction.inputs[i], (instruction.scalar_inputs >> i & 1U) != 0,
                         (instruction.row_inputs >> i & 1U) != 0};
  };
  const auto is_held = [&](int i) {
    return !links.empty() && i < instruction.input_count &&
           links.back().operand.number == instruction.inputs[i];
  };
  const bool chooses = op == Op::Select;
  const int held = !is_held(0) && is_held(1) && !chooses ? 1 : 0;
  const bool squares = op == Op::Mul && instruction.inputs[0] == instruction.inputs[1];
  const bool is_read_again = (is_held(1 - held) && !squares) || is_held(2);
  if (!is_held(held)) {
    links.push_back({Load, operand(held)});
  } else if (frees_last_result && !is_read_again) {
    links.pop_back();
  }
  links.push_back({squares ? Square : (*actions)[held], operand(1 - held), operand(2)});
  links.push_back({instruction.is_output_padded ? Store : StoreExactly, {instruction.output}});
}

std::string FusedProgram::use_phrases() {
  std::string used;
  for (const Phrase& phrase : ops.phrases) {
    for (size_t i = 0; i < per_tile.size(); ++i) {
      const Instruction whole = per_tile[i];
      const auto first = find_pattern(whole.links, phrase.pattern, rows * columns == 1);
      if (whole.run != ops.chain || first == whole.links.end()) continue;
      const auto end = first + std::ssize(phrase.pattern);
      const auto is_needed_later = [&](const Link& link) {
        return link.action == Link::Action::Store &&
               is_read_from(std::span(per_tile).subspan(i), end - whole.links.begin(),
                            link.operand.number);
      };
      if (std::any_of(first, end, is_needed_later)) continue;
      used = phrase.name;
      per_tile[i].run = phrase.run;
      per_tile[i].links.assign(first, end);
      // A phrase starts with a load and ends with a store, so the chain can be cut at both.
      Instruction before = whole;
      Instruction after = whole;
      before.links.assign(whole.links.begin(), first);
      after.links.assign(end, whole.links.end());
      if (!after.links.empty()) {
        if (end->action != Link::Action::Load)
          after.links.insert(after.links.begin(), {Link::Action::Load, std::prev(end)->operand});
        per_tile.insert(per_tile.begin() + i + 1, after);
      }
      if (!before.links.empty()) per_tile.insert(per_tile.begin() + i, before);
    }
  }
  return used;
}

void FusedProgram::fetch_streams_ahead() {
  std::vector<int> waiting;
  for (const Stream& stream : streams) {
    if (stream.row_step == columns) waiting.push_back(stream.operand);
  }
  for (Instruction& instruction : per_tile) {
    for (const Link& link : std::vector(instruction.links)) {
      if (link.action != Link::Action::StoreExactly && std::erase(waiting, link.operand.number) > 0)
        instruction.links.push_back({Link::Action::FetchAhead, link.operand});
    }
  }
}

void FusedProgram::claim_results_ahead() {
  for (Instruction& instruction : per_tile) {
    for (const Link& link : std::vector(instruction.links)) {
      if (link.action == Link::Action::StoreExactly && !instruction.per_row)
        instruction.links.push_back({Link::Action::ClaimAhead, link.operand});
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
  if (chunks == 1) return run_on(frame, 0, rows, {}, scratch);
  run_on(frame, part_start(tiles, chunk, chunks) * tile_rows,
         std::min(rows, part_start(tiles, chunk + 1, chunks) * tile_rows), {}, scratch);
}

void FusedProgram::run_on(const Frame& frame, int64_t first, int64_t end, const Part& part,
                          float* scratch) const {
  Tile tile{first, tile_rows, columns};
  auto** const at = reinterpret_cast<float**>(scratch + register_floats);
  for (const Register& held : registers) at[held.operand] = scratch + held.offset;
  for (const Stream& stream : streams)
    at[stream.operand] =
        stream.value == part.value ? part.rows : frame.at(stream.value) + first * stream.row_step;
  for (const Instruction& instruction : once_per_chunk) instruction.run(instruction, at, tile);
  while (true) {
    tile.rows = std::min(tile_rows, end - tile.first_row);
    for (const Instruction& instruction : per_tile) instruction.run(instruction, at, tile);
    tile.first_row += tile_rows;
    if (tile.first_row >= end) return;
    for (const Stream& stream : streams) at[stream.operand] += tile_rows * stream.row_step;
  }
}

}  // namespace lockstep::cpu
