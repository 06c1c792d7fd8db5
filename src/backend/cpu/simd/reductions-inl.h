// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_REDUCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_REDUCTIONS_INL_H
#undef LOCKSTEP_SIMD_REDUCTIONS_INL_H
#else
#define LOCKSTEP_SIMD_REDUCTIONS_INL_H
#endif

#include "backend/cpu/simd/math-inl.h"
#include "backend/cpu/simd/vector_ops.h"

// The instructions that fold the rows or the columns of a tile.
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

/// May or may not pass a NaN on.
struct MaximizingNumbers {
  static constexpr float kIdentity = -INFINITY;
  static HWY_INLINE Floats combine(Floats a, Floats b) { return hn::Max(a, b); }
};

// What is folded: an instruction's one input, or the products of its two.
struct Values {
  static HWY_INLINE Values of(const Instruction& instruction, float* const* operands) {
    return {operands[instruction.inputs[0]]};
  }
  HWY_INLINE Floats at(int64_t i) const { return load(first + i); }

  const float* first;
};
struct Products {
  static HWY_INLINE Products of(const Instruction& instruction, float* const* operands) {
    return {operands[instruction.inputs[0]], operands[instruction.inputs[1]]};
  }
  HWY_INLINE Floats at(int64_t i) const { return hn::Mul(load(left + i), load(right + i)); }

  const float* left;
  const float* right;
};

/// Folds `count` vectors that lie `step` apart. Four chains hide the latency of each.
template <class Fold, class Terms>
HWY_INLINE Floats fold_vectors(const Terms& terms, int64_t at, int64_t count, int64_t step) {
  const Floats identity = splat(Fold::kIdentity);
  std::array parts = {identity, identity, identity, identity};
  for (; count >= 4; count -= 4, at += 4 * step) {
    LOCKSTEP_UNROLL
    for (int k = 0; k < 4; ++k) parts[k] = Fold::combine(parts[k], terms.at(at + k * step));
  }
  for (; count > 0; --count, at += step) parts[0] = Fold::combine(parts[0], terms.at(at));
  return Fold::combine(Fold::combine(parts[0], parts[1]), Fold::combine(parts[2], parts[3]));
}

/// Folds `count` terms into one vector.
template <class Fold, class Terms>
HWY_INLINE Floats fold_range(const Terms& terms, int64_t at, int64_t count) {
  const auto whole = static_cast<int64_t>(static_cast<uint64_t>(count) / kLanes);
  const Floats folded = fold_vectors<Fold>(terms, at, whole, kLanes);
  if (whole * kLanes == count) return folded;
  return Fold::combine(folded,
                       hn::IfThenElse(hn::FirstN(kFloats, count - whole * kLanes),
                                      terms.at(at + whole * kLanes), splat(Fold::kIdentity)));
}

template <class Fold, class Terms>
void fold_each_row(const Instruction& instruction, float* const* operands, const Tile& tile) {
  const Terms terms = Terms::of(instruction, operands);
  float* const output = operands[instruction.output];
  for (int64_t row = 0, rows = tile.rows, columns = tile.columns; row < rows; ++row)
    output[row] = hn::GetLane(Fold::across(fold_range<Fold>(terms, row * columns, columns)));
}

template <class Fold, class Terms>
void fold_each_column(const Instruction& instruction, float* const* operands, const Tile& tile) {
  const Terms terms = Terms::of(instruction, operands);
  float* const total = operands[instruction.output];
  const int64_t rows = tile.rows;
  const int64_t columns = tile.columns;
  // A wide tile has few rows, so its four chains are of different columns. Where they end is the
  // same for vectors of any size.
  const int64_t wide = columns / (4 * kWidestVector) * (4 * kWidestVector);
  for (int64_t i = 0; i < wide; i += 4 * kLanes) {
    std::array<Floats, 4> parts;
    LOCKSTEP_UNROLL
    for (int k = 0; k < 4; ++k) parts[k] = terms.at(i + k * kLanes);
    for (int64_t at = columns + i; at < rows * columns; at += columns) {
      LOCKSTEP_UNROLL
      for (int k = 0; k < 4; ++k) parts[k] = Fold::combine(parts[k], terms.at(at + k * kLanes));
    }
    LOCKSTEP_UNROLL
    for (int k = 0; k < 4; ++k)
      store(Fold::combine(load(total + i + k * kLanes), parts[k]), total + i + k * kLanes);
  }
  for (int64_t i = wide; i < columns; i += kLanes)
    store(Fold::combine(load(total + i), fold_vectors<Fold>(terms, i, rows, columns)), total + i);
}

template <class Fold, class Terms>
void fold_all(const Instruction& instruction, float* const* operands, const Tile& tile) {
  float* const total = operands[instruction.output];
  const Floats folded =
      Fold::across(fold_range<Fold>(Terms::of(instruction, operands), 0, instruction.count(tile)));
  *total = hn::GetLane(Fold::combine(splat(*total), folded));
}

template <class Fold, class Terms>
constexpr Reducers reducers_of() {
  return {fold_each_row<Fold, Terms>, fold_each_column<Fold, Terms>, fold_all<Fold, Terms>};
}

/// Goes over several rows in each pass, so that one's last steps overlap the next one's first.
inline void softmax_rows(const Instruction& instruction, float* const* operands, const Tile& tile) {
  constexpr int64_t kRows = 8;
  const int64_t columns = tile.columns;
  const int64_t whole = columns / kLanes * kLanes;
  const auto in_tail = hn::FirstN(kFloats, columns - whole);
  for (int64_t first = 0; first < tile.rows; first += kRows) {
    const float* const x = operands[instruction.inputs[0]] + first * columns;
    float* const y = operands[instruction.output] + first * columns;
    const int64_t rows = std::min(kRows, tile.rows - first);
    std::array<Floats, kRows> of_row;
    for (int64_t row = 0; row < rows; ++row)
      of_row[row] =
          hn::MaxOfLanes(kFloats, fold_range<MaximizingNumbers>(Values{x}, row * columns, columns));
    for (int64_t row = 0; row < rows; ++row) {
      const auto weight = [&, top = of_row[row]](int64_t i) LOCKSTEP_INLINE_LAMBDA {
        return exponential(hn::Sub(load(x + row * columns + i), top));
      };
      Floats sum = splat(0);
      for (int64_t i = 0; i < whole; i += kLanes) {
        const Floats value = weight(i);
        store(value, y + row * columns + i);
        sum = hn::Add(sum, value);
      }
      if (whole < columns) {
        const Floats value = hn::IfThenElseZero(in_tail, weight(whole));
        store_up_to(columns - whole, value, y + row * columns + whole);
        sum = hn::Add(sum, value);
      }
      of_row[row] = sum;
    }
    for (int64_t row = 0; row < rows; ++row)
      of_row[row] = hn::Div(splat(1), Summing::across(of_row[row]));
    for (int64_t row = 0; row < rows; ++row) {
      float* const weights = y + row * columns;
      const Floats factor = of_row[row];
      for (int64_t i = 0; i < whole; i += kLanes)
        store(hn::Mul(load(weights + i), factor), weights + i);
      if (whole < columns)
        store_up_to(columns - whole, hn::Mul(load(weights + whole), factor), weights + whole);
    }
  }
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
