// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_REGISTER_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_REGISTER_TILE_INL_H
#undef LOCKSTEP_SIMD_REGISTER_TILE_INL_H
#else
#define LOCKSTEP_SIMD_REGISTER_TILE_INL_H
#endif

#include "backend/cpu/simd/math-inl.h"
#include "backend/cpu/simd/panel.h"

// The micro-kernel. `Terms` says what a word of its operands holds, and how to multiply those.
HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

// A tile takes three quarters of the vector registers.
constexpr int kMostVectors = kRegisters / 8;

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
template <class Terms, int kRows, int kVectors>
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

  HWY_INLINE void finish(const Panel& panel, int64_t first_row) {
    if constexpr (Terms::kMayRound) {
      if (panel.rounded != nullptr) {
        HWY_ALIGN std::array<float, kLanes * kRows * kVectors> sums;
        each([&](int m, int v) LOCKSTEP_INLINE_LAMBDA {
          store(sums_[m][v], &sums[(m * kVectors + v) * kLanes]);
        });
        return Terms::template store_rounded<kVectors>(panel, first_row, kRows, sums.data());
      }
    }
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
    LOCKSTEP_UNROLL
    for (int term = 0; term < Terms::kCount; ++term) {
      // Or the compiler keeps the words of the first term, and runs out of registers.
      if (term > 0) asm volatile("" : "+r"(k), "+r"(b));
      std::array<Floats, kVectors> right;
      LOCKSTEP_UNROLL
      for (int v = 0; v < kVectors; ++v) right[v] = Terms::factor(term, load(b + v * kLanes));
      LOCKSTEP_UNROLL
      for (int m = 0; m < kRows; ++m) {
        float word = 0;
        std::memcpy(&word, rows_[m] + k, sizeof word);
        const Floats left = Terms::factor(term, splat(word));
        LOCKSTEP_UNROLL
        for (int v = 0; v < kVectors; ++v) Terms::add(left, right[v], sums_[m][v]);
      }
    }
  }

  std::array<std::array<Floats, kVectors>, kRows> sums_;
  std::array<const float*, kRows> rows_;
  const int64_t* c_rows_;
};

template <class Terms, int kRows, int kVectors, int64_t kAStep, int64_t kBStep>
HWY_NOINLINE void multiply_tiles(const Panel& panel, int64_t row, int64_t end) {
  // A long sum leaves time to fetch the next tile of c.
  const float* const c = panel.addend != nullptr ? panel.addend : panel.c;
  const bool fetches = !panel.segments.empty() && panel.segments[0].depth >= 64 && c != nullptr;
  for (; row < end; row += kRows) {
    if constexpr (Terms::kMayRound) {
      if (panel.rounded != nullptr) panel.rounded->prefetch(row, kRows, kVectors * kLanes);
    }
    if (fetches) {
      const int64_t* next = panel.c_rows + std::min(row + kRows, panel.rows - kRows);
      repeat<kRows>([&]() LOCKSTEP_INLINE_LAMBDA {
        for (int n = 0; n < kVectors * kLanes; n += 16)
          c == panel.c ? prefetch_for_write(c, *next + n) : __builtin_prefetch(c + *next + n);
        ++next;
      });
    }
    RegisterTile<Terms, kRows, kVectors> tile(panel, row);
    for (const Segment& segment : panel.segments)
      tile.template add_segment<kAStep, kBStep>(panel, segment);
    tile.finish(panel, row);
  }
}

/// Full tiles, then lower ones for the rows that are left.
template <class Terms, int kRows, int kVectors>
HWY_INLINE void multiply_rows(const Panel& panel, int64_t first) {
  // Two rows alone have too few sums to hide their latency, so the last eight go as four and four.
  const int64_t left = panel.rows - first - (kRows == 6 && panel.rows % 6 == 2 ? 8 : 0);
  const int64_t row = first + std::max<int64_t>(left, 0) / kRows * kRows;
  if (row > first) {
    constexpr int64_t kWidth = kMostVectors * kLanes;
    auto multiply = multiply_tiles<Terms, kRows, kVectors, 0, 0>;
    if constexpr (kVectors == kMostVectors && kRows >= 4) {
      if (panel.b_step == kWidth)
        multiply = panel.a_step == 1 ? multiply_tiles<Terms, kRows, kVectors, 1, kWidth>
                                     : multiply_tiles<Terms, kRows, kVectors, 0, kWidth>;
    }
    multiply(panel, first, row);
  }
  if (row == panel.rows) return;
  if constexpr (kRows > 1) multiply_rows<Terms, (kRows > 4 ? 4 : kRows - 1), kVectors>(panel, row);
}

template <class Terms, int kVectors = kMostVectors>
void multiply_panel(const Panel& panel) {
  if constexpr (kVectors > 1) {
    if (panel.columns <= (kVectors - 1) * kLanes) return multiply_panel<Terms, kVectors - 1>(panel);
  }
  multiply_rows<Terms, tile_height(kVectors), kVectors>(panel, 0);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
