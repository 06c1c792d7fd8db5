// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_NARROW_FORWARD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_NARROW_FORWARD_INL_H
#undef LOCKSTEP_SIMD_NARROW_FORWARD_INL_H
#else
#define LOCKSTEP_SIMD_NARROW_FORWARD_INL_H
#endif

#include "backend/cpu/simd/lstm_cell-inl.h"
#include "backend/cpu/simd/narrow_block-inl.h"

// A narrow LSTM's steps. Each has several loops over the units, so that the long chains of one
// round overlap those of the next.
HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
#if HWY_TARGET != HWY_SCALAR

/// `h` is null for a state of zeros. With few registers, a short burst of stores hides best behind
/// the next tile's sums.
template <int kUnits = (kRegisters == 32 ? 4 / kParts : 1)>
HWY_INLINE void sum_gates(const NarrowLstm& layer, const NarrowLstmForward& block, const float* x,
                          const float* h, float* cells, int64_t unit = 0) {
  const int64_t units = layer.units;
  const auto place_of = [&](int i) LOCKSTEP_INLINE_LAMBDA { return i % 4 * units + i / 4; };
  for (; unit + kUnits <= units; unit += kUnits) {
    ColumnSums<4 * kUnits> z;
    z.each([&](int i, int /*at*/, Floats& sum)
               LOCKSTEP_INLINE_LAMBDA { sum = splat(block.bias[unit + place_of(i)]); });
    z.add(x, layer.features, block.kernel + unit, 4 * units, place_of);
    if (h != nullptr) z.add(h, units, block.recurrent + unit, 4 * units, place_of);
    z.each([&](int i, int at, Floats& sum) LOCKSTEP_INLINE_LAMBDA {
      const int64_t gate = i % 4 * kBlockRows;
      // Here the adders are idle.
      if (kParts == 2) sum = gate == Cell::kFresh ? limit_for_tanh(sum) : limit_for_sigmoid(sum);
      store(sum, cells + (unit + i / 4) * Cell::kSize + gate + at);
    });
  }
  if constexpr (kUnits > 1) sum_gates<kUnits - 1>(layer, block, x, h, cells, unit);
}

/// Applies the sigmoid to those gates of each cell, in place.
template <int64_t... kGates>
HWY_NOINLINE void apply_sigmoids(float* cell, const float* end) {
  for (; cell != end; cell += Cell::kSize) {
    LOCKSTEP_UNROLL
    for (const int64_t gate : {kGates...}) {
      std::array<Floats, kParts> values;
      each_part([&](int at) LOCKSTEP_INLINE_LAMBDA {
        values[at / kLanes] = sigmoid_of_limited(load(cell + gate + at));
      });
      each_part([&](int at)
                    LOCKSTEP_INLINE_LAMBDA { store(values[at / kLanes], cell + gate + at); });
    }
  }
}

/// From the sums of the gates to their values, in place, and to the new c. Unless it `forgets`, the
/// c before must be zero.
HWY_INLINE void activate_cells(float* cell, int64_t size, bool forgets) {
  float* const end = cell + size;
  const auto store_state = [&](int at, Floats i, Floats f, Floats g) LOCKSTEP_INLINE_LAMBDA {
    float* const c = cell + Cell::kState + at;
    store(hn::MulAdd(f, load(c - size), hn::Mul(i, g)), c);
  };
  if constexpr (kParts == 1) {
    for (; cell != end; cell += Cell::kSize) {
      const std::array<Floats, 4> four =
          activate_four({load(cell + Cell::kInput), load(cell + Cell::kForget),
                         load(cell + Cell::kFresh), load(cell + Cell::kOutput)});
      LOCKSTEP_UNROLL
      for (int k = 0; k < 4; ++k) store(four[k], cell + k * kBlockRows);
      store_state(0, four[0], four[1], four[2]);
    }
  } else {
    // 16 registers hold the constants of only one function.
    forgets ? apply_sigmoids<Cell::kInput, Cell::kForget, Cell::kOutput>(cell, end)
            : apply_sigmoids<Cell::kInput, Cell::kOutput>(cell, end);
    for (; cell != end; cell += Cell::kSize) {
      const std::array fresh = {tanh_of_limited(load(cell + Cell::kFresh)),
                                tanh_of_limited(load(cell + Cell::kFresh + kLanes))};
      each_part([&](int at) LOCKSTEP_INLINE_LAMBDA {
        store(fresh[at / kLanes], cell + Cell::kFresh + at);
        store_state(at, load(cell + Cell::kInput + at), load(cell + Cell::kForget + at),
                    fresh[at / kLanes]);
      });
    }
  }
}

/// Two vectors at a time: those of a unit or, where it has one, of two units.
HWY_INLINE void squash_cells(float* cells, int64_t units, float* h) {
  for (int64_t unit = 0; unit < units; unit += 2 / kParts) {
    const int64_t other = kParts == 2 ? unit : std::min(unit + 1, units - 1);
    const int64_t part = (kParts - 1) * kLanes;
    const std::array cell = {cells + unit * Cell::kSize, cells + other * Cell::kSize + part};
    const std::array to = {h + unit * kBlockRows, h + other * kBlockRows + part};
    const std::array two = two_tanhs(load(cell[0] + Cell::kState), load(cell[1] + Cell::kState));
    LOCKSTEP_UNROLL
    for (int i = 0; i < 2; ++i) {
      store(two[i], cell[i] + Cell::kSquashed);
      store(hn::Mul(two[i], load(cell[i] + Cell::kOutput)), to[i]);
    }
  }
}

HWY_INLINE void keep_masked_states(const SavedSteps& saved, int64_t t, int64_t units) {
  for (int64_t unit = 0; unit < units; ++unit) {
    each_part([&](int at) LOCKSTEP_INLINE_LAMBDA {
      float* const c = saved.cells(t) + unit * Cell::kSize + Cell::kState + at;
      float* const h = saved.h(t) + unit * kBlockRows + at;
      store(hn::IfThenElse(saved.active(t, at), load(c), load(c - saved.cells_step)), c);
      store(hn::IfThenElse(saved.active(t, at), load(h), load(h - saved.h_step)), h);
    });
  }
}

inline void narrow_forward(const NarrowLstm& layer, const NarrowLstmForward& block) {
  const SavedSteps saved(layer, block.saved);
  const int64_t time = layer.time;
  const int64_t units = layer.units;
  rows_to_columns(block.x, block.rows, time * layer.features, saved.x(0));
  for (int64_t t = 0; layer.is_masked && t < time; ++t) {
    for (int64_t row = 0; row < kBlockRows; ++row)
      saved.mask(t)[row] = row < block.rows && block.mask[row * time + t] != 0 ? 1 : 0;
  }
  if (layer.has_first_h || layer.is_masked)
    rows_to_columns(block.first_h, block.rows, units, saved.h(-1));
  rows_to_columns(block.first_c, block.rows, units, saved.cells(-1) + Cell::kState, Cell::kSize);
  for (int64_t t = 0; t < time; ++t) {
    sum_gates(layer, block, saved.x(t), t > 0 || layer.has_first_h ? saved.h(t - 1) : nullptr,
              saved.cells(t));
    activate_cells(saved.cells(t), saved.cells_step, t > 0 || layer.forgets_at_first);
    squash_cells(saved.cells(t), units, saved.h(t));
    if (layer.is_masked) keep_masked_states(saved, t, units);
  }
  if (block.sequence != nullptr)
    columns_to_rows(saved.h(0), block.rows, time * units, block.sequence);
  if (block.last_h != nullptr) columns_to_rows(saved.h(time - 1), block.rows, units, block.last_h);
  if (block.last_c != nullptr) {
    columns_to_rows(saved.cells(time - 1) + Cell::kState, block.rows, units, block.last_c,
                    Cell::kSize);
  }
}

#endif
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
