#include "backend/cpu/simd/panel.h"
#include "backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/bfloat16_panel.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/packing-inl.h"

// The micro-kernel on words that hold two steps of the depth, the earlier in the lower half.
HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

struct PairTerms {
  static constexpr bool kMayRound = true;

  template <int kVectors>
  static HWY_NOINLINE void store_rounded(const Panel& panel, int64_t first_row, int64_t rows,
                                         const float* sums) {
    const RoundedResult result = *panel.rounded;
    const bool relu = panel.relu;
    const int64_t in_last = panel.columns - (kVectors - 1) * kLanes;
    for (int64_t m = 0; m < rows; ++m, sums += kVectors * kLanes) {
      const int64_t row = result.rows[first_row + m];
      LOCKSTEP_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const int64_t n = v * kLanes;
        Floats value = float_to_bfloat(load(sums + n));
        if (result.bias != nullptr) value = float_to_bfloat(hn::Add(value, load(result.bias + n)));
        if (result.addend != nullptr)
          value = float_to_bfloat(hn::Add(value, load(result.addend + row + n)));
        if (relu) value = rectify(value);
        store_up_to(v + 1 < kVectors ? kLanes : in_last, value, result.c + row + n);
      }
    }
  }
};

/// As AVX512-BF16 does it: the upper halves first. A product of two bfloat16 is exact.
struct EmulatedPairs : PairTerms {
  static constexpr int kCount = 2;
  static HWY_INLINE Floats factor(int term, Floats words) {
    return term == 0 ? upper_halves(words) : lower_halves(words);
  }
  static HWY_INLINE void add(Floats a, Floats b, Floats& sum) { add_product(a, b, sum); }
};

#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
/// In assembly, since only newer releases of Highway have a target with this instruction.
struct NativePairs : PairTerms {
  static constexpr int kCount = 1;
  static HWY_INLINE Floats factor(int /*term*/, Floats words) { return words; }
  static HWY_INLINE void add(Floats a, Floats b, Floats& sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  }
};
#endif

template <class T>
struct PairFormat {
  using Element = T;
  static constexpr int64_t kDepth = 2;

  static HWY_INLINE Floats words(const T* row, const T* next, int64_t n) {
    const Floats lower = row != nullptr ? load_rounded(row + n) : splat(0);
    const Floats upper = next != nullptr ? load_rounded(next + n) : splat(0);
    return hn::Or(upper, hn::BitCast(kFloats, hn::ShiftRight<16>(hn::BitCast(kWords, lower))));
  }

  /// Here the halves of a word are neighbours. They go through a buffer, where they are whole
  /// words.
  static void transpose(const T* from, int64_t step, int64_t depth, int64_t columns, float* packed,
                        int64_t packed_step) {
    constexpr int64_t kRows = 16;
    constexpr int64_t kLength = 256;
    HWY_ALIGN std::array<float, kRows * kLength / 2> buffer;
    HWY_ALIGN std::array<uint16_t, kLength> line;
    for (int64_t n = 0; n < columns; n += kRows) {
      const int64_t rows = std::min(kRows, columns - n);
      for (int64_t k = 0; k < depth; k += kLength) {
        const int64_t length = std::min(kLength, depth - k);
        for (int64_t i = 0; i < rows; ++i) {
          const T* const row = from + (n + i) * step + k;
          for (int64_t at = 0; at < length; at += kLanes) store(load_rounded(row + at), &line[at]);
          if (length % 2 != 0) line[length] = 0;
          std::memcpy(&buffer[i * kLength / 2], line.data(), sizeof line);
        }
        transpose_matrix(buffer.data(), kLength / 2, rows, ceil_div(length, 2),
                         packed + k / 2 * packed_step + n, packed_step);
      }
    }
  }
};

template <class Terms>
const PanelOps* pair_ops(bool is_wide) {
  static const PanelOps narrow = panel_ops_of<PairFormat<uint16_t>>(multiply_panel<Terms>);
  static const PanelOps wide = panel_ops_of<PairFormat<float>>(multiply_panel<Terms>);
  return is_wide ? &wide : &narrow;
}

const PanelOps* make_bfloat16_panel_ops(bool is_wide) {
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
  if (__builtin_cpu_supports("avx512bf16")) return pair_ops<NativePairs>(is_wide);
#endif
  return pair_ops<EmulatedPairs>(is_wide);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(make_bfloat16_panel_ops);

const PanelOps& bfloat16_panel_ops(DType stored) {
  return *HWY_DYNAMIC_DISPATCH(make_bfloat16_panel_ops)(stored == DType::Float32);
}

}  // namespace lockstep::cpu
#endif
