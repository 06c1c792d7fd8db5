#include "backend/cpu/simd/narrow_lstm.h"

#include <bit>
#include <utility>

#include "backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/narrow_lstm.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/lstm_cell-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

using Square = std::array<Floats, kLanes>;
constexpr int kLaneBits = std::countr_zero(static_cast<unsigned>(kLanes));

/// The even lanes of two vectors, and their odd ones.
HWY_INLINE std::array<Floats, 2> deal_lanes([[maybe_unused]] Floats low, Floats high) {
#if HWY_TARGET == HWY_SCALAR
  return {low, high};
#else
  return {hn::ConcatEven(kFloats, high, low), hn::ConcatOdd(kFloats, high, low)};
#endif
}

/// In the lower lanes.
HWY_INLINE Floats upper_half(Floats both) {
#if HWY_TARGET == HWY_SCALAR
  return both;
#else
  return hn::ConcatUpperUpper(kFloats, both, both);
#endif
}

HWY_INLINE void transpose(Square& square) {
  LOCKSTEP_UNROLL
  for (int round = 0; round < kLaneBits; ++round) {
    const Square before = square;
    LOCKSTEP_UNROLL
    for (int i = 0; i < kLanes / 2; ++i) {
      const std::array<Floats, 2> dealt = deal_lanes(before[2 * i], before[2 * i + 1]);
      square[i] = dealt[0];
      square[kLanes / 2 + i] = dealt[1];
    }
  }
}

/// Lane i gets the sum of vector i.
template <int kCount = kLanes>
HWY_INLINE Floats sum_each(Square& square) {
  if constexpr (kCount > 1) {
    LOCKSTEP_UNROLL
    for (int i = 0; i < kCount / 2; ++i) {
      const std::array<Floats, 2> dealt = deal_lanes(square[2 * i], square[2 * i + 1]);
      square[i] = hn::Add(dealt[0], dealt[1]);
    }
    sum_each<kCount / 2>(square);
  }
  return square[0];
}

/// Spreads the `count` columns of some rows over as many vectors, with zeros in the other lanes.
HWY_NOINLINE void rows_to_lanes(const float* from, int64_t rows, int64_t count, float* to) {
  for (int64_t first = 0; first < count; first += kLanes) {
    Square square;
    LOCKSTEP_UNROLL
    for (int i = 0; i < kLanes; ++i)
      square[i] = i < rows ? load(from + i * count + first) : splat(0);
    transpose(square);
    LOCKSTEP_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (first + i < count) store(square[i], to + (first + i) * kLanes);
    }
  }
}

HWY_NOINLINE void lanes_to_rows(const float* from, int64_t rows, int64_t count, float* to) {
  for (int64_t first = 0; to != nullptr && first < count; first += kLanes) {
    Square square;
    LOCKSTEP_UNROLL
    for (int i = 0; i < kLanes; ++i) square[i] = load(from + (first + i) * kLanes);
    transpose(square);
    LOCKSTEP_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (i < rows) store_up_to(count - first, square[i], to + i * count + first);
    }
  }
}

/// Hands out a thread's scratch, and starts with the block's inputs in it.
struct NarrowScratch {
  HWY_INLINE NarrowScratch(const NarrowLstm& block, float* memory, const float* first_h,
                           const float* first_c)
      : free(memory),
        x(take(block.time * block.features)),
        mask(take(block.time)),
        h(take(block.units)),
        c(take(block.units)) {
    rows_to_lanes(block.x, block.rows, block.time * block.features, x);
    if (block.mask != nullptr)
      rows_to_lanes(reinterpret_cast<const float*>(block.mask), block.rows, block.time, mask);
    rows_to_lanes(first_h, block.rows, block.units, h);
    rows_to_lanes(first_c, block.rows, block.units, c);
  }

  HWY_INLINE float* take(int64_t vectors) { return std::exchange(free, free + vectors * kLanes); }

  /// The lanes that hold a row, and whose mask lets step `t` count.
  HWY_INLINE auto active(const NarrowLstm& block, int64_t t) const {
    if (block.mask == nullptr) return hn::FirstN(kFloats, block.rows);
    return hn::RebindMask(kFloats,
                          hn::Ne(hn::BitCast(kInts, load(mask + t * kLanes)), hn::Zero(kInts)));
  }

  float* free;
  float* x;
  float* mask;
  float* h;
  float* c;
};

/// Adds the products of `count` input vectors with `kCount` columns of the weights.
template <int kCount>
HWY_INLINE void add_to_gates(const float* inputs, int64_t count, const float* weights,
                             int64_t gates, std::array<Floats, kCount>& z) {
  for (int64_t k = 0; k < count; ++k, weights += gates) {
    const Floats input = load(inputs + k * kLanes);
    LOCKSTEP_UNROLL
    for (int i = 0; i < kCount; ++i) z[i] = hn::MulAdd(input, splat(weights[i]), z[i]);
  }
}

template <int kCount>
HWY_INLINE void sum_gates(const NarrowLstm& block, const float* bias, const float* x,
                          const float* h, int64_t first, float* sums) {
  const int64_t gates = 4 * block.units;
  for (; first + kCount <= gates; first += kCount) {
    std::array<Floats, kCount> z;
    LOCKSTEP_UNROLL
    for (int i = 0; i < kCount; ++i) z[i] = splat(bias[first + i]);
    add_to_gates<kCount>(x, block.features, block.kernel + first, gates, z);
    add_to_gates<kCount>(h, block.units, block.recurrent + first, gates, z);
    LOCKSTEP_UNROLL
    for (int i = 0; i < kCount; ++i) store(z[i], sums + (first + i) * kLanes);
  }
  if constexpr (kCount > 4) sum_gates<kCount - 4>(block, bias, x, h, first, sums);
}

/// A full block needs no masks on its stores.
template <bool kIsFull>
void narrow_forward_of(const NarrowLstm& given, const NarrowLstmForward& values, float* memory) {
  const NarrowLstm block = given;
  const int64_t rows = kIsFull ? kLanes : block.rows;
  const int64_t units = block.units;
  NarrowScratch scratch(block, memory, values.first_h, values.first_c);
  float* const z = scratch.take(4 * units);
  float* const sequence = scratch.take(block.time * units);
  for (int64_t t = 0; t < block.time; ++t) {
    sum_gates<kLanes == 16 ? 16 : 12>(block, values.bias, scratch.x + t * block.features * kLanes,
                                      scratch.h, 0, z);
    // In two loops, so that the long chains of one round overlap those of the next.
    float* const gates = block.gates + t * 4 * units * rows;
    for (int64_t u = 0; u < units; ++u) {
      const auto sum = [&](int k)
                           LOCKSTEP_INLINE_LAMBDA { return load(z + (k * units + u) * kLanes); };
      const std::array<Floats, 4> four = activate_four({sum(0), sum(1), sum(2), sum(3)});
      LOCKSTEP_UNROLL
      for (int k = 0; k < 4; ++k) store_up_to(rows, four[k], gates + (k * units + u) * rows);
    }
    const auto active = scratch.active(block, t);
    for (int64_t u = 0; u < units; ++u) {
      const auto gate = [&](int k)
                            LOCKSTEP_INLINE_LAMBDA { return load(gates + (k * units + u) * rows); };
      const Floats h_before = load(scratch.h + u * kLanes);
      const Floats c_before = load(scratch.c + u * kLanes);
      store_up_to(rows, h_before, block.h_before + (t * units + u) * rows);
      store_up_to(rows, c_before, block.c_before + (t * units + u) * rows);
      const Floats c = hn::MulAdd(gate(1), c_before, hn::Mul(gate(0), gate(2)));
      const Floats h = hn::IfThenElse(active, hn::Mul(gate(3), quick_tanh(c)), h_before);
      store(hn::IfThenElse(active, c, c_before), scratch.c + u * kLanes);
      store(h, scratch.h + u * kLanes);
      store(h, sequence + (t * units + u) * kLanes);
    }
  }
  lanes_to_rows(sequence, rows, block.time * units, values.sequence);
  lanes_to_rows(scratch.h, rows, units, values.last_h);
  lanes_to_rows(scratch.c, rows, units, values.last_c);
}

void narrow_forward(const NarrowLstm& block, const NarrowLstmForward& values, float* memory) {
  (block.rows == kLanes ? narrow_forward_of<true> : narrow_forward_of<false>)(block, values,
                                                                              memory);
}

/// totals[i] += sum over g of dz[g] * weights[i][g]. Two chains for each hide their latency.
template <int kCount>
HWY_INLINE void pull_back(const float* dz, int64_t gates, const float* weights, int64_t count,
                          float* totals) {
  for (; count >= kCount; count -= kCount, weights += kCount * gates, totals += kCount * kLanes) {
    std::array<Floats, 2 * kCount> sums;
    LOCKSTEP_UNROLL
    for (int i = 0; i < 2 * kCount; ++i)
      sums[i] = i < kCount ? load(totals + i * kLanes) : splat(0);
    for (int64_t g = 0; g < gates; g += 2) {
      const std::array pair = {load(dz + g * kLanes), load(dz + (g + 1) * kLanes)};
      LOCKSTEP_UNROLL
      for (int i = 0; i < 2 * kCount; ++i)
        sums[i] = hn::MulAdd(pair[i / kCount], splat(weights[i % kCount * gates + g + i / kCount]),
                             sums[i]);
    }
    LOCKSTEP_UNROLL
    for (int i = 0; i < kCount; ++i) store(hn::Add(sums[i], sums[kCount + i]), totals + i * kLanes);
  }
  if constexpr (kCount > 1) pull_back<kCount - 1>(dz, gates, weights, count, totals);
}

/// An input of the layer at each step, and the row of weights that it goes with.
struct WeightRow {
  const float* input;
  int64_t input_step;
  float* gradient;
};

/// The gradients of two rows of weights: sums over time and lanes of dz * input.
HWY_NOINLINE void sum_weight_rows(const NarrowLstm& block, const float* all_dz,
                                  const std::array<WeightRow, 2>& rows) {
  constexpr int kHalf = std::max<int>(kLanes / 2, 1);
  const int64_t gates = 4 * block.units;
  const auto has_row = hn::FirstN(kFloats, block.rows);
  for (int64_t first = 0; first < gates; first += kHalf) {
    Square sums;
    LOCKSTEP_UNROLL
    for (int i = 0; i < kLanes; ++i) sums[i] = splat(0);
    const float* dz = all_dz + first * kLanes;
    for (int64_t t = 0; t < block.time; ++t, dz += gates * kLanes) {
      const std::array inputs = {
          hn::IfThenElseZero(has_row, load(rows[0].input + t * rows[0].input_step)),
          hn::IfThenElseZero(has_row, load(rows[1].input + t * rows[1].input_step))};
      LOCKSTEP_UNROLL
      for (int g = 0; g < kLanes / 2; ++g) {
        const Floats factor = load(dz + g * kLanes);
        sums[g] = hn::MulAdd(inputs[0], factor, sums[g]);
        sums[kHalf + g] = hn::MulAdd(inputs[1], factor, sums[kHalf + g]);
      }
    }
    const Floats both = sum_each(sums);
    const int64_t count = std::min<int64_t>(gates - first, kHalf);
    store_up_to(count, both, rows[0].gradient + first);
    store_up_to(count, upper_half(both), rows[1].gradient + first);
  }
}

void narrow_backward(const NarrowLstm& given, const NarrowLstmBackward& d, float* memory) {
  const NarrowLstm block = given;
  const int64_t rows = block.rows;
  const int64_t units = block.units;
  const int64_t gates = 4 * units;
  NarrowScratch scratch(block, memory, d.last_h, d.last_c);
  float* const d_sequence = scratch.take(block.time * units);
  float* const dx = scratch.take(block.time * block.features);
  float* const ones = scratch.take(1);
  float* const all_dz = scratch.take(block.time * gates);
  if (d.sequence != nullptr) rows_to_lanes(d.sequence, rows, block.time * units, d_sequence);
  if (d.x != nullptr) std::fill_n(dx, block.time * block.features * kLanes, 0.0F);
  for (int64_t t = block.time - 1; t >= 0; --t) {
    const auto active = scratch.active(block, t);
    float* const dz = all_dz + t * gates * kLanes;
    for (int64_t u = 0; u < units; ++u) {
      const auto gate = [&](int k) LOCKSTEP_INLINE_LAMBDA {
        return load(block.gates + ((t * 4 + k) * units + u) * rows);
      };
      Floats dh = load(scratch.h + u * kLanes);
      if (d.sequence != nullptr) dh = hn::Add(dh, load(d_sequence + (t * units + u) * kLanes));
      const Floats dc = load(scratch.c + u * kLanes);
      const CellGradient cell =
          cell_gradient({gate(0), gate(1), gate(2), gate(3)},
                        load(block.c_before + (t * units + u) * rows), dh, dc);
      LOCKSTEP_UNROLL
      for (int k = 0; k < 4; ++k)
        store(hn::IfThenElseZero(active, cell.dz[k]), dz + (k * units + u) * kLanes);
      store(hn::IfThenZeroElse(active, dh), scratch.h + u * kLanes);
      store(hn::IfThenElse(active, cell.dc_before, dc), scratch.c + u * kLanes);
    }
    if (t > 0 || d.first_h != nullptr) pull_back<5>(dz, gates, block.recurrent, units, scratch.h);
    if (d.x != nullptr)
      pull_back<5>(dz, gates, block.kernel, block.features, dx + t * block.features * kLanes);
  }
  store(splat(1), ones);
  const auto weight_row = [&](int64_t i) -> WeightRow {
    if (i < units) return {block.h_before + i * rows, units * rows, d.recurrent + i * gates};
    if (i >= units + block.features) return {ones, 0, d.bias};
    return {scratch.x + (i - units) * kLanes, block.features * kLanes,
            d.kernel + (i - units) * gates};
  };
  for (int64_t i = 0; i <= units + block.features; i += 2)
    sum_weight_rows(block, all_dz, {weight_row(i), weight_row(i + 1)});
  lanes_to_rows(dx, rows, block.time * block.features, d.x);
  lanes_to_rows(scratch.h, rows, units, d.first_h);
  lanes_to_rows(scratch.c, rows, units, d.first_c);
}

const NarrowLstmOps* make_narrow_lstm_ops() {
  static const NarrowLstmOps ops = {kLanes, narrow_forward, narrow_backward};
  return &ops;
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(make_narrow_lstm_ops);

const NarrowLstmOps& narrow_lstm_ops() { return *HWY_DYNAMIC_DISPATCH(make_narrow_lstm_ops)(); }

}  // namespace lockstep::cpu
#endif
