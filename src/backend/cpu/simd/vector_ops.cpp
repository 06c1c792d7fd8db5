#include "backend/cpu/simd/vector_ops.h"

#include "backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/vector_ops.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/chain-inl.h"
#include "backend/cpu/simd/reductions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

template <bool kByRow>
void spread(const Instruction& instruction, float* const* operands, const Tile& tile) {
  const float* values = operands[instruction.inputs[0]];
  float* output = operands[instruction.output];
  const int64_t columns = tile.columns;
  for (int64_t row = 0, rows = tile.rows; row < rows; ++row) {
    for (int64_t i = 0; i < columns; i += kLanes) {
      store(kByRow ? splat_bits(values + row) : load(values + i), output + row * columns + i);
    }
  }
}

/// `T` holds the bits of a lane from `kShift` up.
template <class T, int kShift>
void widen_lanes(const Instruction& instruction, float* const* operands, const Tile& tile) {
  const hn::Rebind<T, decltype(kInts)> narrow;
  const auto* const from = reinterpret_cast<const T*>(operands[instruction.inputs[0]]);
  float* const to = operands[instruction.output];
  const int64_t count = instruction.width > 0 ? instruction.width : instruction.count(tile);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats low = bits_of(hn::PromoteTo(kInts, hn::LoadU(narrow, from + i)));
    store(bits_of(hn::ShiftLeft<kShift>(words(low))), to + i);
  }
}

void narrow_booleans(const Instruction& instruction, float* const* operands, const Tile& tile) {
  using T = uint8_t;
  const hn::Rebind<T, decltype(kInts)> narrow;
  const float* const from = operands[instruction.inputs[0]];
  auto* const to = reinterpret_cast<T*>(operands[instruction.output]);
  const int64_t count = instruction.count(tile);
  std::array<T, kLanes> last;
  for (int64_t i = 0; i < count; i += kLanes) {
    const Ints low = ints(load(from + i));
    const bool is_whole = i + kLanes <= count;
    hn::StoreU(hn::DemoteTo(narrow, low), narrow, is_whole ? to + i : last.data());
    if (!is_whole) std::copy_n(last.begin(), count - i, to + i);
  }
}

void add_into(float* total, const float* values, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    store_up_to(count - i, hn::Add(load(total + i), load(values + i)), total + i);
  }
}

void scatter_rows(const Instruction& instruction, float* const* operands, const Tile& tile) {
  const int64_t width = instruction.width;
  const float* const rows = operands[instruction.inputs[0]];
  const auto* heads = reinterpret_cast<const int32_t*>(operands[instruction.inputs[1]]) +
                      instruction.first(tile) / width;
  const auto* const successors = reinterpret_cast<const int32_t*>(operands[instruction.inputs[2]]);
  float* const output = operands[instruction.output];
  const int64_t count = instruction.count(tile);
  std::fill_n(output, count, 0.0F);
  // The first of the rows that the tile after next adds. The successors follow the last head.
  const int64_t height = count / width;
  for (const int32_t* head = heads + 2 * height; head < std::min(heads + 3 * height, successors);
       ++head) {
    if (*head >= 0) fetch_row(rows + *head * width, width);
  }
  for (int64_t at = 0; at < count; at += width) {
    for (int32_t row = *heads++; row >= 0; row = successors[row])
      add_into(output + at, rows + row * width, width);
  }
}

void add_parts(const float* first, int64_t parts, int64_t step, int64_t count, float* total) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Floats sum = load(first + i);
    for (int64_t part = 1; part < parts; ++part) sum = hn::Add(sum, load(first + part * step + i));
    store_up_to(count - i, sum, total + i);
  }
}

const VectorOps* make_vector_ops() {
  static const VectorOps ops = {find_elementwise,
                                run_chain,
                                scatter_rows,
                                softmax_rows,
                                reducers_of<Summing, Values>(),
                                reducers_of<Summing, Products>(),
                                reducers_of<Maximizing, Values>(),
                                spread<true>,
                                spread<false>,
                                {widen_lanes<uint8_t, 0>, narrow_booleans},
                                widen_lanes<uint16_t, 16>,
                                add_into,
                                add_parts};
  return &ops;
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(make_vector_ops);

const VectorOps& vector_ops() { return *HWY_DYNAMIC_DISPATCH(make_vector_ops)(); }

}  // namespace lockstep::cpu
#endif
