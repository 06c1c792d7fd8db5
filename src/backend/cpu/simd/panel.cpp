#include "backend/cpu/simd/panel.h"

#include "backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/panel.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

// A tile takes three quarters of the vector registers: AVX-512 has 32, the others 16.
constexpr int kMostVectors = kLanes == 16 ? 4 : 2;

constexpr int tile_height(int vectors) { return vectors == kMostVectors ? 6 : 8; }

// AVX2's steps are short, so that the loop's own instructions would weigh on each.
constexpr int kStepsInRound = kLanes == 8 ? 4 : 1;

/// GCC ignores its pragma for unrolling in some loops, and says nothing.
template <int kCount, class Action>
HWY_INLINE void repeat(const Action& action) {
  action();
  if constexpr (kCount > 1) repeat<kCount - 1>(action);
}

/// Some rows of c, in registers.
template <int kRows, int kVectors>
class RegisterTile {
 public:
  HWY_INLINE RegisterTile(const Panel& panel, int64_t first_row)
      : c_rows_(panel.c_rows + first_row) {
    LOCKSTEP_UNROLL
    for (int m = 0; m < kRows; ++m) rows_[m] = panel.a + panel.a_rows[first_row + m];
    // Adding to -0 changes no bit, so a sum does not depend on where blocks of the depth end.
    const Floats zero = splat(panel.addend != nullptr ? -0.0F : 0.0F);
    each([&](int m, int v) LOCKSTEP_INLINE_LAMBDA {
      sums_[m][v] = panel.bias != nullptr ? load(panel.bias + v * kLanes) : zero;
    });
    if (panel.addend == nullptr) return;
    each([&](int m, int v) LOCKSTEP_INLINE_LAMBDA {
      sums_[m][v] = hn::Add(sums_[m][v], load(panel.addend + c_rows_[m] + v * kLanes));
    });
  }

  /// Steps that are known here, and not 0, save the inner loop its arithmetic on addresses.
  template <int64_t kAStep, int64_t kBStep>
  HWY_INLINE void add_segment(const Panel& panel, const Segment& segment) {
    const int64_t a_step = kAStep != 0 ? kAStep : panel.a_step;
    const int64_t b_step = kBStep != 0 ? kBStep : panel.b_step;
    const float* b = panel.b + segment.b;
    int64_t k = segment.a;
    for (int64_t rounds = segment.depth / kStepsInRound; rounds > 0;) {
      Lookahead::Cursor cursor = Lookahead::take(kVectors > 1 ? panel.ahead : nullptr, rounds, b);
      rounds -= cursor.rounds;
      const int64_t end = k + cursor.rounds * kStepsInRound * a_step;
      while (k != end) {
        if (kVectors > 1) cursor.fetch();
        repeat<kStepsInRound>([&]() LOCKSTEP_INLINE_LAMBDA {
          if (kLanes == 16 && kBStep != 0) prefetch_row(b + kStepsAhead * kBStep);
          add_step(k, b);
          k += a_step;
          b += b_step;
          // Or the compiler keeps an address for each step, and runs out of registers.
          if (kAStep == 0) asm("" : "+r"(k));
          if (kBStep == 0) asm("" : "+r"(b));
        });
      }
    }
    for (int64_t left = segment.depth % kStepsInRound; left > 0; --left, k += a_step, b += b_step)
      add_step(k, b);
  }

  HWY_INLINE void finish(const Panel& panel) {
    if (panel.relu)
      each([&](int m, int v) LOCKSTEP_INLINE_LAMBDA { sums_[m][v] = rectify(sums_[m][v]); });
    const int64_t in_last = panel.columns - (kVectors - 1) * kLanes;
    float* const c = panel.c;
    if (in_last >= kLanes) {
      return each([&](int m, int v)
                      LOCKSTEP_INLINE_LAMBDA { store(sums_[m][v], c + c_rows_[m] + v * kLanes); });
    }
    each([&](int m, int v) LOCKSTEP_INLINE_LAMBDA {
      store_up_to(v + 1 < kVectors ? kLanes : in_last, sums_[m][v], c + c_rows_[m] + v * kLanes);
    });
  }

 private:
  template <class Action>
  static HWY_INLINE void each(const Action& action) {
    LOCKSTEP_UNROLL
    for (int m = 0; m < kRows; ++m) {
      LOCKSTEP_UNROLL
      for (int v = 0; v < kVectors; ++v) action(m, v);
    }
  }

  /// A wide panel comes from L2, faster than the processor fetches by itself.
  static constexpr int64_t kStepsAhead = 8;
  static HWY_INLINE void prefetch_row(const float* b) {
    LOCKSTEP_UNROLL
    for (int v = 0; v < kVectors; ++v) __builtin_prefetch(b + v * kLanes);
  }

  HWY_INLINE void add_step(int64_t k, const float* b) {
    std::array<Floats, kVectors> right;
    LOCKSTEP_UNROLL
    for (int v = 0; v < kVectors; ++v) right[v] = load(b + v * kLanes);
    LOCKSTEP_UNROLL
    for (int m = 0; m < kRows; ++m) {
      const Floats left = splat(rows_[m][k]);
      LOCKSTEP_UNROLL
      for (int v = 0; v < kVectors; ++v) add_product(left, right[v], sums_[m][v]);
    }
  }

  std::array<std::array<Floats, kVectors>, kRows> sums_;
  std::array<const float*, kRows> rows_;
  const int64_t* c_rows_;
};

template <int kRows, int kVectors, int64_t kAStep, int64_t kBStep>
HWY_NOINLINE void multiply_tiles(const Panel& panel, int64_t row, int64_t end) {
  // A long sum leaves time to fetch the next tile of c.
  const bool fetches = !panel.segments.empty() && panel.segments[0].depth >= 64;
  const float* const c = panel.addend != nullptr ? panel.addend : panel.c;
  for (; row < end; row += kRows) {
    if (fetches) {
      const int64_t* next = panel.c_rows + std::min(row + kRows, panel.rows - kRows);
      repeat<kRows>([&]() LOCKSTEP_INLINE_LAMBDA {
        for (int n = 0; n < kVectors * kLanes; n += 16)
          c == panel.c ? prefetch_for_write(c, *next + n) : __builtin_prefetch(c + *next + n);
        ++next;
      });
    }
    RegisterTile<kRows, kVectors> tile(panel, row);
    for (const Segment& segment : panel.segments)
      tile.template add_segment<kAStep, kBStep>(panel, segment);
    tile.finish(panel);
  }
}

/// Full tiles, then lower ones for the rows that are left.
template <int kRows, int kVectors>
HWY_INLINE void multiply_rows(const Panel& panel, int64_t first) {
  // Two rows alone have too few sums to hide their latency, so the last eight go as four and four.
  const int64_t left = panel.rows - first - (kRows == 6 && panel.rows % 6 == 2 ? 8 : 0);
  const int64_t row = first + std::max<int64_t>(left, 0) / kRows * kRows;
  if (row > first) {
    constexpr int64_t kWidth = kMostVectors * kLanes;
    auto multiply = multiply_tiles<kRows, kVectors, 0, 0>;
    if constexpr (kVectors == kMostVectors && kRows >= 4) {
      if (panel.b_step == kWidth)
        multiply = panel.a_step == 1 ? multiply_tiles<kRows, kVectors, 1, kWidth>
                                     : multiply_tiles<kRows, kVectors, 0, kWidth>;
    }
    multiply(panel, first, row);
  }
  if (row == panel.rows) return;
  if constexpr (kRows > 1) multiply_rows<(kRows > 4 ? 4 : kRows - 1), kVectors>(panel, row);
}

template <int kVectors>
void multiply_panel(const Panel& panel) {
  if constexpr (kVectors > 1) {
    if (panel.columns <= (kVectors - 1) * kLanes) return multiply_panel<kVectors - 1>(panel);
  }
  multiply_rows<tile_height(kVectors), kVectors>(panel, 0);
}

void pack_transposed(const float* from, int64_t step, int64_t depth, int64_t columns, float* packed,
                     int64_t packed_step) {
  const int64_t last_vector = (columns - 1) / kLanes * kLanes;
  for (int64_t k = 0; k < depth && columns % kLanes != 0; ++k)
    store(splat(0), packed + k * packed_step + last_vector);
  transpose_matrix(from, step, columns, depth, packed, packed_step);
}

HWY_INLINE void pack_row(const float* from, int64_t columns, float* packed) {
  const int64_t whole = columns / kLanes * kLanes;
  for (int64_t n = 0; n < whole; n += kLanes) store(load(from + n), packed + n);
  if (whole == columns) return;
  store(hn::IfThenElseZero(hn::FirstN(kFloats, columns - whole), load(from + whole)),
        packed + whole);
}

void pack_panel(const float* from, int64_t step, bool transposed, int64_t depth, int64_t columns,
                float* packed, int64_t packed_step) {
  if (transposed) return pack_transposed(from, step, depth, columns, packed, packed_step);
  for (int64_t k = 0; k < depth; ++k) pack_row(from + k * step, columns, packed + k * packed_step);
}

template <int64_t kWidth>
void pack_panels(const float* from, int64_t step, bool transposed, int64_t depth, int64_t columns,
                 float* packed, int64_t packed_step) {
  // A few rows at a time, so that the source is read in long stretches, which are fetched ahead.
  constexpr int64_t kRows = 8;
  const int64_t whole = transposed ? 0 : columns / kWidth * kWidth;
  for (int64_t k = 0; k < depth; k += kRows) {
    const int64_t rows = std::min(kRows, depth - k);
    const int64_t ahead = std::min(kRows, depth - k - rows) * step;
    for (int64_t n = 0; n < whole; n += kWidth) {
      const float* source = from + k * step + n;
      float* target = packed + n * depth + k * packed_step;
      for (int64_t row = 0; row < rows; ++row, source += step, target += packed_step) {
        LOCKSTEP_UNROLL
        for (int at = 0; at < kWidth; at += 16) __builtin_prefetch(source + ahead + at, 0, 2);
        pack_row(source, kWidth, target);
      }
    }
  }
  for (int64_t n = whole; n < columns; n += kWidth) {
    pack_panel(from + n * (transposed ? step : 1), step, transposed, depth,
               std::min(kWidth, columns - n), packed + n * depth, packed_step);
  }
}

const PanelOps* make_panel_ops() {
  constexpr int64_t kWidth = kMostVectors * kLanes;
  static const PanelOps ops = {
      kLanes, kWidth, kStepsInRound, multiply_panel<kMostVectors>, pack_panel, pack_panels<kWidth>};
  return &ops;
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(make_panel_ops);

const PanelOps& panel_ops() { return *HWY_DYNAMIC_DISPATCH(make_panel_ops)(); }

}  // namespace lockstep::cpu
#endif
