#include "backend/cpu/simd/narrow_lstm.h"

#include "backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/narrow_lstm.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/lstm_cell-inl.h"
#include "backend/cpu/simd/narrow_weights-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
#if HWY_TARGET != HWY_SCALAR

/// `kCount` columns, in registers.
template <int kCount>
struct ColumnSums {
  template <class Action>
  HWY_INLINE void each(const Action& action) {
    LOCKSTEP_UNROLL
    for (int i = 0; i < kCount * kParts; ++i) action(i / kParts, i * kLanes, sums[i]);
  }

  /// To column i, the sum over k of input column k times `weights[k * k_step + i * i_step]`.
  HWY_INLINE void add(const float* inputs, int64_t depth, const float* weights, int64_t k_step,
                      int64_t i_step) {
    for (int64_t k = 0; k < depth; ++k, weights += k_step, inputs += kBlockRows) {
      each([&](int i, int64_t at, Floats& sum) LOCKSTEP_INLINE_LAMBDA {
        sum = hn::MulAdd(load(inputs + at % kBlockRows), splat(weights[i * i_step]), sum);
      });
    }
  }

  HWY_INLINE void store_to(float* to) {
    each([&](int /*i*/, int64_t at, Floats& sum) LOCKSTEP_INLINE_LAMBDA { store(sum, to + at); });
  }

  std::array<Floats, kCount * kParts> sums;
};

/// `h` is null for a state of zeros. With few registers, a short burst of stores hides best behind
/// the next tile's sums.
template <int kCount = (kLanes == 16 ? 16 : 4)>
HWY_INLINE void sum_gates(const NarrowLstm& block, const float* bias, const float* x,
                          const float* h, int64_t first, float* sums) {
  const int64_t gates = 4 * block.units;
  for (; first + kCount <= gates; first += kCount) {
    ColumnSums<kCount> z;
    z.each([&](int i, int64_t /*at*/, Floats& sum)
               LOCKSTEP_INLINE_LAMBDA { sum = splat(bias[first + i]); });
    z.add(x, block.features, block.kernel + first, gates, 1);
    if (h != nullptr) z.add(h, block.units, block.recurrent + first, gates, 1);
    // Here the adders are idle.
    if constexpr (kParts == 2)
      z.each([](int /*i*/, int64_t /*at*/, Floats& sum)
                 LOCKSTEP_INLINE_LAMBDA { sum = limit_for_sigmoid(sum); });
    z.store_to(sums + first * kBlockRows);
  }
  if constexpr (kCount > 4) sum_gates<kCount - 4>(block, bias, x, h, first, sums);
}

/// On sums that `sum_gates` has limited. `count` is that of whole pairs of vectors.
HWY_NOINLINE void apply_sigmoids(float* z, int64_t count) {
  for (float* const end = z + count; z < end; z += 2 * kLanes) {
    const std::array<Floats, 2> two = {sigmoid_of_limited(load(z)),
                                       sigmoid_of_limited(load(z + kLanes))};
    store(two[0], z);
    store(two[1], z + kLanes);
  }
}

/// From the sums of a step's gates to their values, in place, and to the new `c`.
HWY_INLINE void activate_cells(float* gates, int64_t state, const float* c_before, float* c) {
  const auto store_cell = [&](int64_t at, Floats i, Floats f, Floats g) LOCKSTEP_INLINE_LAMBDA {
    store(hn::MulAdd(f, load(c_before + at), hn::Mul(i, g)), c + at);
  };
  if constexpr (kParts == 1) {
    for (int64_t at = 0; at < state; at += kLanes) {
      float* const z = gates + at;
      const std::array<Floats, 4> four =
          activate_four({load(z), load(z + state), load(z + 2 * state), load(z + 3 * state)});
      LOCKSTEP_UNROLL
      for (int k = 0; k < 4; ++k) store(four[k], z + k * state);
      store_cell(at, four[0], four[1], four[2]);
    }
  } else {
    // 16 registers hold the constants of only one function.
    apply_sigmoids(gates, 2 * state);
    float* const g = gates + 2 * state;
    for (int64_t first = 0; first < state; first += kBlockRows) {
      const std::array<Floats, 2> two = {quick_tanh(load(g + first)),
                                         quick_tanh(load(g + first + kLanes))};
      LOCKSTEP_UNROLL
      for (int part = 0; part < 2; ++part) {
        const int64_t at = first + part * kLanes;
        store(two[part], g + at);
        store_cell(at, load(gates + at), load(gates + state + at), two[part]);
      }
    }
    apply_sigmoids(gates + 3 * state, state);
  }
}

HWY_INLINE void squash_cells(const float* c, int64_t state, const float* output_gate, float* h) {
  for (int64_t at = 0; at < state; at += 2 * kLanes) {
    const int64_t next = kParts == 2 ? at + kLanes : std::min(at + kLanes, state - kLanes);
    const std::array<Floats, 2> two =
        two_tanhs(load(c + at), load(c + next), load(output_gate + at), load(output_gate + next));
    store(two[0], h + at);
    store(two[1], h + next);
  }
}

/// From the sums of step `t`'s gates to its states. Those before it are saved, and so will the new
/// ones be, unless they are the last.
HWY_INLINE void step_cells(const NarrowScratch& scratch, int64_t t) {
  const int64_t state = scratch.block.units * kBlockRows;
  float* const gates = scratch.gates + 4 * t * state;
  float* const h_before = scratch.h_before + t * state;
  float* const c_before = scratch.c_before + t * state;
  const bool is_last = t + 1 == scratch.block.time;
  float* const h = is_last ? scratch.h : h_before + state;
  float* const c = is_last ? scratch.c : c_before + state;
  // In several loops, so that the long chains of one round overlap those of the next.
  activate_cells(gates, state, c_before, c);
  squash_cells(c, state, gates + 3 * state, h);
  for (int64_t at = 0; scratch.block.mask != nullptr && at < state; at += kLanes) {
    store(hn::IfThenElse(scratch.active(t, at), load(c + at), load(c_before + at)), c + at);
    store(hn::IfThenElse(scratch.active(t, at), load(h + at), load(h_before + at)), h + at);
  }
}

void narrow_forward(const NarrowLstm& given, const NarrowLstmForward& values, float* memory) {
  NarrowScratch scratch(given, memory);
  const NarrowLstm& block = scratch.block;
  const int64_t state = block.units * kBlockRows;
  rows_to_columns(values.first_h, block.rows, block.units, scratch.h_before);
  rows_to_columns(values.first_c, block.rows, block.units, scratch.c_before);
  for (int64_t t = 0; t < block.time; ++t) {
    sum_gates(block, values.bias, scratch.x + t * block.features * kBlockRows,
              t == 0 && values.first_h == nullptr ? nullptr : scratch.h_before + t * state, 0,
              scratch.gates + 4 * t * state);
    step_cells(scratch, t);
  }
  scratch.for_short_columns([&](float* saved, const float* whole) LOCKSTEP_INLINE_LAMBDA {
    for (int64_t at = 0; at < block.rows; at += kLanes)
      store_up_to(block.rows - at, load(whole + at), saved + at);
  });
  if (values.sequence != nullptr) {
    const int64_t length = block.time * block.units;
    const int64_t earlier = length - block.units;
    transpose_out(scratch.h_before + state, block.rows, earlier, values.sequence, length);
    transpose_out(scratch.h, block.rows, block.units, values.sequence + earlier, length);
  }
  columns_to_rows(scratch.h, block.rows, block.units, values.last_h);
  columns_to_rows(scratch.c, block.rows, block.units, values.last_c);
}

/// Column i of `totals` gets the sum over g of dz[g] * weights[i][g], on top of its own if `adds`.
template <int kCount = 10 / kParts>
HWY_INLINE void pull_back(const float* dz, int64_t gates, const float* weights, int64_t count,
                          bool adds, float* totals) {
  for (; count >= kCount;
       count -= kCount, weights += kCount * gates, totals += kCount * kBlockRows) {
    ColumnSums<kCount> d;
    d.each([&](int /*i*/, int64_t at, Floats& sum)
               LOCKSTEP_INLINE_LAMBDA { sum = adds ? load(totals + at) : splat(0); });
    d.add(dz, gates, weights, 1, gates);
    d.store_to(totals);
  }
  if constexpr (kCount > 1) pull_back<kCount / 2>(dz, gates, weights, count, adds, totals);
}

/// The h that the last step made, which is not among the saved ones.
HWY_INLINE void remake_last_h(const NarrowScratch& scratch, float* h) {
  const int64_t state = scratch.block.units * kBlockRows;
  const float* const gates = scratch.gates + 4 * (scratch.block.time - 1) * state;
  const float* const c_before = scratch.c_before + (scratch.block.time - 1) * state;
  for (int64_t at = 0; at < state; at += kLanes) {
    const Floats fresh = hn::Mul(load(gates + at), load(gates + 2 * state + at));
    store(hn::MulAdd(load(gates + state + at), load(c_before + at), fresh), h + at);
  }
  squash_cells(h, state, gates + 3 * state, h);
}

/// Takes the scratch's h and c from after step `t` to before it, but for h's part through the
/// gates, which without a mask is all of it.
template <bool kIsMasked>
HWY_INLINE void step_cells_back(const NarrowScratch& scratch, int64_t t, const float* h_after,
                                float* dz) {
  const int64_t state = scratch.block.units * kBlockRows;
  const float* const gates = scratch.gates + 4 * t * state;
  for (int64_t at = 0; at < state; at += kLanes) {
    const auto gate = [&](int k) LOCKSTEP_INLINE_LAMBDA { return load(gates + k * state + at); };
    const Floats dh = load(scratch.h + at);
    const Floats dc = load(scratch.c + at);
    const std::array four = {gate(0), gate(1), gate(2), gate(3)};
    const Floats h = load(h_after + at);
    CellGradient cell = cell_gradient(four, load(scratch.c_before + t * state + at),
                                      squashed_cell_from(h, four[3]), h, dh, dc);
    if constexpr (kIsMasked) {
      const auto active = scratch.active(t, at);
      LOCKSTEP_UNROLL
      for (int k = 0; k < 4; ++k) cell.dz[k] = hn::IfThenElseZero(active, cell.dz[k]);
      cell.dc_before = hn::IfThenElse(active, cell.dc_before, dc);
      store(hn::IfThenZeroElse(active, dh), scratch.h + at);
    }
    LOCKSTEP_UNROLL
    for (int k = 0; k < 4; ++k) store(cell.dz[k], dz + k * state + at);
    store(cell.dc_before, scratch.c + at);
  }
}

void narrow_backward(const NarrowLstm& given, const NarrowLstmBackward& d, float* memory) {
  NarrowScratch scratch(given, memory);
  const NarrowLstm& block = scratch.block;
  rows_to_columns(d.last_h, block.rows, block.units, scratch.h);
  rows_to_columns(d.last_c, block.rows, block.units, scratch.c);
  const int64_t units = block.units;
  const int64_t gates = 4 * units;
  const int64_t state = units * kBlockRows;
  const int64_t x_step = block.features * kBlockRows;
  float* const d_sequence = d.sequence != nullptr ? scratch.take(block.time * units) : nullptr;
  float* const dx = scratch.take(block.time * block.features);
  float* const all_dz = d.may_overwrite_gates ? scratch.gates : scratch.take(block.time * gates);
  scratch.for_short_columns([&](const float* saved, float* whole) LOCKSTEP_INLINE_LAMBDA {
    for (int64_t at = 0; at < kBlockRows; at += kLanes) {
      const auto has_row = hn::FirstN(kFloats, std::max<int64_t>(block.rows - at, 0));
      store(hn::IfThenElseZero(has_row, load(saved + at)), whole + at);
    }
  });
  float* const last_h = scratch.take(units);
  remake_last_h(scratch, last_h);
  const WeightSums weights(scratch, d, !is_all_zero(scratch.h_before, units));
  if (d.sequence != nullptr)
    rows_to_columns(d.sequence, block.rows, block.time * units, d_sequence);
  for (int64_t t = block.time - 1; t >= 0; --t) {
    float* const dz = all_dz + 4 * t * state;
    for (int64_t at = 0; d_sequence != nullptr && at < state; at += kLanes)
      store(hn::Add(load(scratch.h + at), load(d_sequence + t * state + at)), scratch.h + at);
    const float* const h_after = t + 1 < block.time ? scratch.h_before + (t + 1) * state : last_h;
    block.mask != nullptr ? step_cells_back<true>(scratch, t, h_after, dz)
                          : step_cells_back<false>(scratch, t, h_after, dz);
    if (t > 0 || d.first_h != nullptr)
      pull_back(dz, gates, block.recurrent, units, block.mask != nullptr, scratch.h);
    if (d.x != nullptr) pull_back(dz, gates, block.kernel, block.features, false, dx + t * x_step);
  }
  weights.sum(all_dz);
  columns_to_rows(dx, block.rows, block.time * block.features, d.x);
  columns_to_rows(scratch.h, block.rows, units, d.first_h);
  columns_to_rows(scratch.c, block.rows, units, d.first_c);
}

const NarrowLstmOps* make_narrow_lstm_ops() {
  static const NarrowLstmOps ops = {kBlockRows, narrow_forward, narrow_backward};
  return &ops;
}

#else
const NarrowLstmOps* make_narrow_lstm_ops() { return nullptr; }
#endif
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(make_narrow_lstm_ops);

const NarrowLstmOps* narrow_lstm_ops() { return HWY_DYNAMIC_DISPATCH(make_narrow_lstm_ops)(); }

}  // namespace lockstep::cpu
#endif
