// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_NARROW_BACKWARD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_NARROW_BACKWARD_INL_H
#undef LOCKSTEP_SIMD_NARROW_BACKWARD_INL_H
#else
#define LOCKSTEP_SIMD_NARROW_BACKWARD_INL_H
#endif

#include "backend/cpu/simd/lstm_cell-inl.h"
#include "backend/cpu/simd/narrow_weights-inl.h"

// A narrow LSTM's steps, from the last to the first.
HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
#if HWY_TARGET != HWY_SCALAR

/// Column i of `totals` gets the sum over g of dz[g] * weights[i][g], on top of its own if `adds`.
template <int kCount = 10 / kParts>
HWY_INLINE void pull_back(const float* dz, int64_t gates, const float* weights, int64_t count,
                          bool adds, float* totals) {
  for (; count >= kCount;
       count -= kCount, weights += kCount * gates, totals += kCount * kBlockRows) {
    ColumnSums<kCount> d;
    d.each([&](int i, int at, Floats& sum) LOCKSTEP_INLINE_LAMBDA {
      sum = adds ? load(totals + i * kBlockRows + at) : splat(0);
    });
    d.add(dz, gates, weights, 1, [&](int i) LOCKSTEP_INLINE_LAMBDA { return i * gates; });
    d.each([&](int i, int at, Floats& sum)
               LOCKSTEP_INLINE_LAMBDA { store(sum, totals + i * kBlockRows + at); });
  }
  if constexpr (kCount > 1) pull_back<kCount / 2>(dz, gates, weights, count, adds, totals);
}

/// Takes `dh` and `dc` from after step `t` to before it, but for h's part through the gates, which
/// without a mask is all of it.
template <bool kIsMasked>
HWY_INLINE void step_cells_back(const SavedSteps& saved, int64_t t, float* dh, float* dc,
                                float* dz) {
  const float* cell = saved.cells(t);
  for (const float* const end = saved.cells(t + 1); cell != end;
       cell += Cell::kSize, dh += kBlockRows, dc += kBlockRows, dz += kBlockRows) {
    std::array<CellGradient, kParts> parts;
    each_part([&](int at) LOCKSTEP_INLINE_LAMBDA {
      const auto own = [&](int64_t place)
                           LOCKSTEP_INLINE_LAMBDA { return load(cell + place + at); };
      const Floats h_after = load(dh + at);
      const Floats c_after = load(dc + at);
      CellGradient& back = parts[at / kLanes];
      back = cell_gradient(
          {own(Cell::kInput), own(Cell::kForget), own(Cell::kFresh), own(Cell::kOutput)},
          own(Cell::kState - saved.cells_step), own(Cell::kSquashed), h_after, c_after);
      if constexpr (kIsMasked) {
        const auto active = saved.active(t, at);
        LOCKSTEP_UNROLL
        for (int k = 0; k < 4; ++k) back.dz[k] = hn::IfThenElseZero(active, back.dz[k]);
        back.dc_before = hn::IfThenElse(active, back.dc_before, c_after);
        store(hn::IfThenZeroElse(active, h_after), dh + at);
      }
    });
    // Stores are quicker when those to one cache line follow each other.
    each_part([&](int at) LOCKSTEP_INLINE_LAMBDA { store(parts[at / kLanes].dc_before, dc + at); });
    LOCKSTEP_UNROLL
    for (int k = 0; k < 4; ++k) {
      each_part([&](int at) LOCKSTEP_INLINE_LAMBDA {
        store(parts[at / kLanes].dz[k], dz + k * saved.h_step + at);
      });
    }
  }
}

inline void narrow_backward(const NarrowLstm& layer, const NarrowLstmBackward& block,
                            float* scratch) {
  const SavedSteps saved(layer, block.saved);
  const int64_t time = layer.time;
  const int64_t units = layer.units;
  const int64_t gates = 4 * units;
  float* const dh = scratch;
  float* const dc = dh + saved.h_step;
  float* const dz = dc + saved.h_step;
  float* const dx = dz + 4 * saved.h_step;
  float* const d_sequence = dx + time * saved.x_step;
  const int64_t rows_step = round_up(gates, kLanes) * kBlockRows;
  const GateRows dz_rows = layer.is_read_once && rows_step <= saved.cells_step
                               ? GateRows{saved.cells(0), saved.cells_step, time, gates}
                               : GateRows{d_sequence + time * saved.h_step, rows_step, time, gates};
  rows_to_columns(block.d_last_h, block.rows, units, dh);
  rows_to_columns(block.d_last_c, block.rows, units, dc);
  if (block.d_sequence != nullptr)
    rows_to_columns(block.d_sequence, block.rows, time * units, d_sequence);
  for (int64_t t = time - 1; t >= 0; --t) {
    for (int64_t at = 0; block.d_sequence != nullptr && at < saved.h_step; at += kLanes)
      store(hn::Add(load(dh + at), load(d_sequence + t * saved.h_step + at)), dh + at);
    layer.is_masked ? step_cells_back<true>(saved, t, dh, dc, dz)
                    : step_cells_back<false>(saved, t, dh, dc, dz);
    if (t > 0 || block.d_first_h != nullptr)
      pull_back(dz, gates, block.recurrent, units, layer.is_masked, dh);
    if (block.d_x != nullptr)
      pull_back(dz, gates, block.kernel, layer.features, false, dx + t * saved.x_step);
    dz_rows.take(t, dz);
  }
  sum_weight_gradients(layer, saved, dz_rows, block);
  if (block.d_x != nullptr) columns_to_rows(dx, block.rows, time * layer.features, block.d_x);
  if (block.d_first_h != nullptr) columns_to_rows(dh, block.rows, units, block.d_first_h);
  if (block.d_first_c != nullptr) columns_to_rows(dc, block.rows, units, block.d_first_c);
}

#endif
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
