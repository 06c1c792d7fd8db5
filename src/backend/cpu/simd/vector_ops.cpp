#include "backend/cpu/simd/vector_ops.h"

#include "backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/vector_ops.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/phrases-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

struct Summing {
  static constexpr float kIdentity = 0;
  static HWY_INLINE Floats combine(Floats a, Floats b) { return hn::Add(a, b); }
  static HWY_INLINE Floats across(Floats v) { return hn::SumOfLanes(kFloats, v); }
};

struct Maximizing {
  static constexpr float kIdentity = -INFINITY;
  static HWY_INLINE Floats combine(Floats a, Floats b) { return larger(a, b); }
  static HWY_INLINE Floats across(Floats v) {
    return hn::AllFalse(kFloats, hn::IsNaN(v)) ? hn::MaxOfLanes(kFloats, v) : splat(NAN);
  }
};

/// Folds `count` vectors that lie `step` apart. Four chains hide the latency of each.
template <class Fold>
HWY_INLINE Floats fold_vectors(const float* values, int64_t count, int64_t step) {
  const Floats identity = splat(Fold::kIdentity);
  std::array parts = {identity, identity, identity, identity};
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    LOCKSTEP_UNROLL
    for (int k = 0; k < 4; ++k) parts[k] = Fold::combine(parts[k], load(values + (i + k) * step));
  }
  for (; i < count; ++i) parts[0] = Fold::combine(parts[0], load(values + i * step));
  return Fold::combine(Fold::combine(parts[0], parts[1]), Fold::combine(parts[2], parts[3]));
}

template <class Fold>
HWY_INLINE Floats fold_range(const float* values, int64_t count) {
  const int64_t whole = count / kLanes;
  const Floats tail = hn::IfThenElse(hn::FirstN(kFloats, count % kLanes),
                                     load(values + whole * kLanes), splat(Fold::kIdentity));
  return Fold::across(Fold::combine(fold_vectors<Fold>(values, whole, kLanes), tail));
}

template <class Fold>
void fold_each_row(const Instruction& instruction, float* const* operands, const Tile& tile) {
  const float* values = operands[instruction.inputs[0]];
  float* output = operands[instruction.output];
  for (int64_t row = 0; row < tile.rows; ++row) {
    output[row] = hn::GetLane(fold_range<Fold>(values + row * tile.columns, tile.columns));
  }
}

template <class Fold>
void fold_each_column(const Instruction& instruction, float* const* operands, const Tile& tile) {
  const float* values = operands[instruction.inputs[0]];
  float* total = operands[instruction.output];
  for (int64_t i = 0; i < tile.columns; i += kLanes) {
    store(Fold::combine(load(total + i), fold_vectors<Fold>(values + i, tile.rows, tile.columns)),
          total + i);
  }
}

template <class Fold>
void fold_all(const Instruction& instruction, float* const* operands, const Tile& tile) {
  float* total = operands[instruction.output];
  const Floats folded = fold_range<Fold>(operands[instruction.inputs[0]], instruction.count(tile));
  *total = hn::GetLane(Fold::combine(splat(*total), folded));
}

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
  const auto* const links = reinterpret_cast<const int32_t*>(operands[instruction.inputs[2]]);
  float* const output = operands[instruction.output];
  const int64_t count = instruction.count(tile);
  std::fill_n(output, count, 0.0F);
  // The first of the rows that the tile after next adds. The links follow the last head.
  const int64_t height = count / width;
  for (const int32_t* head = heads + 2 * height; head < std::min(heads + 3 * height, links);
       ++head) {
    if (*head >= 0) fetch_row(rows + *head * width, width);
  }
  for (int64_t at = 0; at < count; at += width) {
    for (int32_t row = *heads++; row >= 0; row = links[row])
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
  static const VectorOps ops = {
      find_elementwise,
      run_chain,
      {phrase_of<AdamUpdate>("adam"), phrase_of<RmsPropUpdate>("rmsprop")},
      scatter_rows,
      {fold_each_row<Summing>, fold_each_column<Summing>, fold_all<Summing>},
      {fold_each_row<Maximizing>, fold_each_column<Maximizing>, fold_all<Maximizing>},
      spread<true>,
      spread<false>,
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
