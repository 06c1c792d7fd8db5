// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_NARROW_WEIGHTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_NARROW_WEIGHTS_INL_H
#undef LOCKSTEP_SIMD_NARROW_WEIGHTS_INL_H
#else
#define LOCKSTEP_SIMD_NARROW_WEIGHTS_INL_H
#endif

#include "backend/cpu/simd/narrow_block-inl.h"

// The gradients of a narrow LSTM's weights are sums over steps and rows. With the gates in the
// lanes, no sum ends in steps across them. On sums this short, PanelOps::multiply would make a
// whole training step a tenth slower.
HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
#if HWY_TARGET != HWY_SCALAR

/// A row of a weight.
struct WeightRow {
  /// The column that it multiplies in the first step.
  const float* input;
  int64_t input_step;
  float* gradient;
};

/// The cotangents of the gates' sums, as (time, vector of gates, row, lane).
struct GateRows {
  /// Takes those of step `t` from columns, and with them any others that fill the last vector.
  HWY_INLINE void take(int64_t t, const float* columns) const {
    for (int64_t at = 0; at < gates * kBlockRows; at += kLanes * kBlockRows) {
      LOCKSTEP_UNROLL
      for (int row = 0; row < kBlockRows; row += 4)
        transpose_strip(columns + at + row, kBlockRows, first + t * step + at + row * kLanes,
                        kLanes);
    }
  }

  float* first;
  int64_t step;
  int64_t time;
  int64_t gates;
};

template <int kRows, int kVectors>
HWY_INLINE void sum_weight_tile(const WeightRow* rows, const GateRows& dz, int64_t first_step,
                                int64_t gate) {
  std::array<std::array<Floats, kVectors>, kRows> sums;
  const auto each = [&](const auto& action) LOCKSTEP_INLINE_LAMBDA {
    LOCKSTEP_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) action(i / kVectors, i % kVectors);
  };
  each([&](int m, int v) LOCKSTEP_INLINE_LAMBDA { sums[m][v] = splat(0); });
  for (int64_t t = first_step; t < dz.time; ++t) {
    const float* right = dz.first + t * dz.step + gate * kBlockRows;
    std::array<const float*, kRows> inputs;
    LOCKSTEP_UNROLL
    for (int m = 0; m < kRows; ++m) inputs[m] = rows[m].input + t * rows[m].input_step;
    LOCKSTEP_UNROLL
    for (int row = 0; row < kBlockRows; ++row, right += kLanes) {
      std::array<Floats, kRows> left;
      LOCKSTEP_UNROLL
      for (int m = 0; m < kRows; ++m) left[m] = splat(inputs[m][row]);
      LOCKSTEP_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Floats factor = load(right + v * kLanes * kBlockRows);
        LOCKSTEP_UNROLL
        for (int m = 0; m < kRows; ++m) add_product(left[m], factor, sums[m][v]);
      }
    }
  }
  const int64_t in_last = dz.gates - gate - (kVectors - 1) * kLanes;
  each([&](int m, int v) LOCKSTEP_INLINE_LAMBDA {
    store_up_to(v + 1 < kVectors ? kLanes : in_last, sums[m][v],
                rows[m].gradient + gate + v * kLanes);
  });
}

/// Whether the next piece has `size`, if `count` is cut evenly into the fewest of at most that. A
/// small last one would have too few sums to hide their latency.
constexpr bool starts_with_piece(int64_t count, int64_t size) {
  return count > (size - 1) * ceil_div(count, size);
}

template <int kVectors, int kRows = std::min(kRegisters * 3 / 4 / kVectors, 4)>
HWY_NOINLINE void sum_weight_rows(const WeightRow* rows, int64_t count, const GateRows& dz,
                                  int64_t first_step, int64_t gate) {
  for (; starts_with_piece(count, kRows); count -= kRows, rows += kRows)
    sum_weight_tile<kRows, kVectors>(rows, dz, first_step, gate);
  if constexpr (kRows > 1) {
    if (count > 0) sum_weight_rows<kVectors, kRows - 1>(rows, count, dz, first_step, gate);
  }
}

template <int kVectors = 5>
HWY_INLINE void sum_weights(const WeightRow* rows, int64_t count, const GateRows& dz,
                            int64_t first_step, int64_t gate = 0) {
  for (; starts_with_piece(ceil_div(dz.gates - gate, kLanes), kVectors); gate += kVectors * kLanes)
    sum_weight_rows<kVectors>(rows, count, dz, first_step, gate);
  if constexpr (kVectors > 1) {
    if (gate < dz.gates) sum_weights<kVectors - 1>(rows, count, dz, first_step, gate);
  }
}

HWY_INLINE void sum_weight_gradients(const NarrowLstm& layer, const SavedSteps& saved,
                                     const GateRows& dz, const NarrowLstmBackward& block) {
  HWY_ALIGN std::array<float, kBlockRows> ones;
  each_part([&](int at) LOCKSTEP_INLINE_LAMBDA { store(splat(1), ones.data() + at); });
  std::array<WeightRow, NarrowLstm::kMostWidth + 1> rows;
  for (int64_t i = 0; i < layer.features; ++i)
    rows[i] = {saved.x(0) + i * kBlockRows, saved.x_step, block.d_kernel + i * dz.gates};
  rows[layer.features] = {ones.data(), 0, block.d_bias};
  sum_weights(rows.data(), layer.features + 1, dz, 0);
  for (int64_t i = 0; i < layer.units; ++i)
    rows[i] = {saved.h(-1) + i * kBlockRows, saved.h_step, block.d_recurrent + i * dz.gates};
  sum_weights(rows.data(), layer.units, dz, layer.has_first_h ? 0 : 1);
}

#endif
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
