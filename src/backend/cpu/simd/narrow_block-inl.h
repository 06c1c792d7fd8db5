// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_NARROW_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_NARROW_BLOCK_INL_H
#undef LOCKSTEP_SIMD_NARROW_BLOCK_INL_H
#else
#define LOCKSTEP_SIMD_NARROW_BLOCK_INL_H
#endif

#include "backend/cpu/simd/lanes-inl.h"
#include "backend/cpu/simd/narrow_lstm.h"

// How a narrow LSTM lays out a block of rows.
HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
#if HWY_TARGET != HWY_SCALAR

// A column holds one value for each row of a block. Narrow vectors come in pairs, so that a weight
// is loaded once for two products.
constexpr int kParts = kLanes == 16 ? 1 : 2;
constexpr int64_t kBlockRows = kParts * kLanes;

/// Calls `action(at)` for the place of each vector in a column.
template <class Action>
HWY_INLINE void each_part(const Action& action) {
  LOCKSTEP_UNROLL
  for (int at = 0; at < kBlockRows; at += kLanes) action(at);
}

HWY_INLINE void clear_columns(float* first, int64_t count, int64_t step = kBlockRows) {
  for (; count > 0; --count, first += step)
    each_part([&](int at) LOCKSTEP_INLINE_LAMBDA { store(splat(0), first + at); });
}

/// Spreads a matrix of `count` columns, with zeros for the rows that the block lacks. Null stands
/// for zeros.
inline HWY_NOINLINE void rows_to_columns(const float* from, int64_t rows, int64_t count, float* to,
                                         int64_t step = kBlockRows) {
  if (rows < kBlockRows || from == nullptr) clear_columns(to, count, step);
  if (from != nullptr) transpose_matrix(from, count, rows, count, to, step);
}

inline HWY_NOINLINE void columns_to_rows(const float* from, int64_t rows, int64_t count, float* to,
                                         int64_t step = kBlockRows) {
  transpose_matrix(from, step, count, rows, to, count);
}

/// The places of a unit's columns in a step. The gates are in the order of the weights.
struct Cell {
  static constexpr int64_t kInput = 0, kForget = kBlockRows, kFresh = 2 * kBlockRows,
                           kOutput = 3 * kBlockRows, kState = 4 * kBlockRows,
                           kSquashed = 5 * kBlockRows;
  static constexpr int64_t kSize = NarrowLstm::kCellColumns * kBlockRows;
};

/// What the gradient needs. Step -1 has the first states.
class SavedSteps {
 public:
  HWY_INLINE SavedSteps(const NarrowLstm& layer, float* memory)
      : x_step(layer.features * kBlockRows),
        h_step(layer.units * kBlockRows),
        cells_step(layer.units * Cell::kSize),
        x_(memory),
        mask_(x_ + layer.time * x_step),
        h_(mask_ + layer.time * kBlockRows + h_step),
        cells_(h_ + layer.time * h_step + cells_step) {}

  HWY_INLINE float* x(int64_t t) const { return x_ + t * x_step; }
  HWY_INLINE float* mask(int64_t t) const { return mask_ + t * kBlockRows; }
  HWY_INLINE float* h(int64_t t) const { return h_ + t * h_step; }
  HWY_INLINE float* cells(int64_t t) const { return cells_ + t * cells_step; }

  /// The lanes of the vector `at` of a column whose mask lets step `t` count.
  HWY_INLINE auto active(int64_t t, int at) const {
    const Ints flags = hn::BitCast(kInts, load(mask(t) + at));
    return hn::RebindMask(kFloats, hn::Ne(flags, hn::Zero(kInts)));
  }

  const int64_t x_step, h_step, cells_step;

 private:
  float* const x_;
  float* const mask_;
  float* const h_;
  float* const cells_;
};

/// `kCount` columns, in registers.
template <int kCount>
struct ColumnSums {
  template <class Action>
  HWY_INLINE void each(const Action& action) {
    LOCKSTEP_UNROLL
    for (int i = 0; i < kCount * kParts; ++i) action(i / kParts, i % kParts * kLanes, sums[i]);
  }

  /// To column i, the sum over k of input column k times `weights[k * step + place_of(i)]`.
  template <class Place>
  HWY_INLINE void add(const float* inputs, int64_t depth, const float* weights, int64_t step,
                      const Place& place_of) {
    // Fewer instructions count when another thread shares the core.
#pragma GCC unroll 2
    for (int64_t k = 0; k < depth; ++k, weights += step, inputs += kBlockRows) {
      each([&](int i, int at, Floats& sum) LOCKSTEP_INLINE_LAMBDA {
        sum = hn::MulAdd(load(inputs + at), splat(weights[place_of(i)]), sum);
      });
    }
  }

  std::array<Floats, kCount * kParts> sums;
};

#endif
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
