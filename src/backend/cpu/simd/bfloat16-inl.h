// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_BFLOAT16_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_BFLOAT16_INL_H
#undef LOCKSTEP_SIMD_BFLOAT16_INL_H
#else
#define LOCKSTEP_SIMD_BFLOAT16_INL_H
#endif

#include "backend/cpu/simd/math-inl.h"

// In memory a bfloat16 is a uint16_t. In a register it is the float32 of the same value.
HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

inline constexpr hn::Rebind<uint16_t, hn::ScalableTag<float>> kHalfWords;

HWY_INLINE Floats upper_halves(Floats words) {
  return hn::And(words, hn::BitCast(kFloats, hn::Set(kWords, 0xffff0000)));
}
HWY_INLINE Floats lower_halves(Floats words) {
  return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::BitCast(kWords, words)));
}

/// Ties go to the even neighbour.
HWY_INLINE Floats float_to_bfloat(Floats a) {
  const Words bits = hn::BitCast(kWords, a);
  const Words is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kWords, 1));
  const Words raised = hn::Add(bits, hn::Add(is_odd, hn::Set(kWords, 0x7fff)));
  return hn::IfThenElse(hn::IsNaN(a), splat(NAN), upper_halves(hn::BitCast(kFloats, raised)));
}

/// May read past the end of a buffer, into its slack.
HWY_INLINE Floats load(const uint16_t* from) {
  const Words low = hn::PromoteTo(kWords, hn::LoadU(kHalfWords, from));
  return hn::BitCast(kFloats, hn::ShiftLeft<16>(low));
}

/// The values must be rounded already.
HWY_INLINE void store(Floats value, uint16_t* to) {
  const Words low = hn::ShiftRight<16>(hn::BitCast(kWords, value));
  hn::StoreU(hn::TruncateTo(kHalfWords, low), kHalfWords, to);
}

HWY_INLINE void store_up_to(int64_t count, Floats value, uint16_t* to) {
  if (count >= kLanes) return store(value, to);
  std::array<uint16_t, kLanes> lanes;
  store(value, lanes.data());
  // Lane by lane, since a call would cost the caller its registers.
  for (int64_t i = 0; i < count; ++i) static_cast<volatile uint16_t*>(to)[i] = lanes[i];
}

/// The operand of a bfloat16 product, which may be stored wider.
HWY_INLINE Floats load_rounded(const uint16_t* from) { return load(from); }
HWY_INLINE Floats load_rounded(const float* from) { return float_to_bfloat(load(from)); }

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
