// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_RANDOM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_RANDOM_INL_H
#undef LOCKSTEP_SIMD_RANDOM_INL_H
#else
#define LOCKSTEP_SIMD_RANDOM_INL_H
#endif

#include "backend/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

#include "core/threefry-inl.h"

struct VectorWordOps {
  static HWY_INLINE Words add(Words a, Words b) { return hn::Add(a, b); }
  static HWY_INLINE Words exclusive_or(Words a, Words b) { return hn::Xor(a, b); }
  /// `bits` is known once the rounds are unrolled, and AVX-512 rotates in one instruction.
  static HWY_INLINE Words rotate(Words a, int bits) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    return Words{_mm512_maskz_rolv_epi32(0xffff, a.raw, _mm512_set1_epi32(bits))};
#else
    return hn::Or(hn::ShiftLeftSame(a, bits), hn::ShiftRightSame(a, 32 - bits));
#endif
  }
  static HWY_INLINE Words constant(int value) { return hn::Set(kWords, value); }
};

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
