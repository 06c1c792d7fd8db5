// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_MATH_INL_H
#undef LOCKSTEP_SIMD_MATH_INL_H
#else
#define LOCKSTEP_SIMD_MATH_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

// Sanitizers keep a tile out of registers anyway, and unrolled, inlined code takes them minutes to
// build.
#ifndef LOCKSTEP_UNROLL
#if HWY_IS_ASAN
#define LOCKSTEP_UNROLL
#define LOCKSTEP_FLATTEN HWY_NOINLINE
#else
#define LOCKSTEP_FLATTEN HWY_INLINE
#define LOCKSTEP_UNROLL _Pragma("GCC unroll 16")
#endif
#define LOCKSTEP_INLINE_LAMBDA __attribute__((always_inline))
#endif

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::ScalableTag<int32_t> kInts;
inline constexpr hn::ScalableTag<uint32_t> kWords;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
/// AVX-512 and NEON have 32 vector registers, and the others 16.
inline constexpr int kRegisters = kLanes == 16 || (HWY_ARCH_ARM_A64 && kLanes == 4) ? 32 : 16;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Ints = hn::Vec<hn::ScalableTag<int32_t>>;
using Words = hn::Vec<hn::ScalableTag<uint32_t>>;

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }

/// May read past the end of a buffer, into its slack.
HWY_INLINE Floats load(const float* from) { return hn::LoadU(kFloats, from); }

HWY_INLINE void store(Floats value, float* to) { hn::StoreU(value, kFloats, to); }

/// Stores `count` lanes, or all if there are fewer. Another thread may own what follows them.
HWY_INLINE void store_up_to(int64_t count, Floats value, float* to) {
  if (count >= kLanes) return store(value, to);
#if HWY_TARGET < HWY_AVX2 && HWY_ARCH_X86
  hn::BlendedStore(value, hn::FirstN(kFloats, count), kFloats, to);
#elif HWY_TARGET == HWY_AVX2
  // In pieces, since AVX2's masked store is microcoded on AMD's processors.
  const hn::FixedTag<float, 4> four;
  const hn::FixedTag<float, 2> two;
  auto rest = hn::LowerHalf(value);
  if ((count & 4) != 0) {
    hn::StoreU(rest, four, to);
    rest = hn::UpperHalf(four, value);
  }
  if ((count & 2) != 0) {
    hn::StoreU(hn::LowerHalf(rest), two, to + (count & 4));
    rest = hn::Shuffle1032(rest);
  }
  if ((count & 1) != 0) to[count - 1] = hn::GetLane(rest);
#else
  std::array<float, kLanes> lanes;
  store(value, lanes.data());
  std::memcpy(to, lanes.data(), count * sizeof(float));
#endif
}

/// In place and in the order written. With only 16 registers, GCC otherwise moves the sums of a
/// tile about, and some of them to memory.
HWY_INLINE void add_product(Floats a, Floats b, Floats& sum) {
#if HWY_TARGET == HWY_AVX2
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

/// Unlike the hardware's maximum, these pass a NaN on.
HWY_INLINE Floats larger(Floats a, Floats b) {
  return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
}
HWY_INLINE Floats smaller(Floats a, Floats b) {
  return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
}
HWY_INLINE Floats rectify(Floats x) { return hn::IfThenZeroElse(hn::Lt(x, splat(0)), x); }

/// Horner's rule, with the constant term first.
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(constant));
  }
}

/// exp(x) as scale * (2 + twice_fraction), for x in [-87.5, 89]. With half the power of two as the
/// scale, the last binade does not overflow, and the scale is 0 below -87.
struct ExpParts {
  Floats scale;
  Floats twice_fraction;
};

HWY_INLINE ExpParts exp_parts(Floats x) {
  // Adding this rounds to a whole number, and leaves the scale's exponent in the lowest bits.
  const Floats shifter = splat(0x1.8p23F + 126);
  const Floats shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), shifter);
  const Floats whole = hn::Sub(shifted, shifter);
  // ln 2 in two parts, of which the first multiplies exactly.
  const Floats rest =
      hn::NegMulAdd(whole, splat(1.42860682e-6F), hn::NegMulAdd(whole, splat(0.693145752F), x));
  // A minimax fit, within 4e-9.
  const Floats slope =
      polynomial(rest, 2, 0.999999881F, 0.333330423F, 0.083336778F, 0.0167374313F, 0.00276292046F);
  return {hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kWords, shifted))),
          hn::Mul(slope, rest)};
}

/// Keeps a NaN.
HWY_INLINE Floats limit(Floats x, float low, float high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  // There, a NaN makes these give their second operand.
  return hn::Min(splat(high), hn::Max(splat(low), x));
#else
  return hn::IfThenElse(hn::Lt(x, splat(low)), splat(low),
                        hn::IfThenElse(hn::Gt(x, splat(high)), splat(high), x));
#endif
}

HWY_INLINE Floats exponential(Floats x) {
  const ExpParts parts = exp_parts(limit(x, -87.5F, 89));
  return hn::Mul(parts.scale, hn::Add(parts.twice_fraction, splat(2)));
}

HWY_INLINE Floats small_expm1(Floats x) {
  const ExpParts parts = exp_parts(x);
  return hn::MulAdd(parts.scale, parts.twice_fraction, hn::MulSub(parts.scale, splat(2), splat(1)));
}

HWY_INLINE Floats logistic(Floats x) {
  const ExpParts parts = exp_parts(limit(hn::Neg(x), -87, 88));
  return hn::Div(splat(1),
                 hn::MulAdd(parts.scale, hn::Add(parts.twice_fraction, splat(2)), splat(1)));
}

HWY_INLINE Floats hyperbolic_tangent(Floats x) {
  const Floats grown = small_expm1(limit(hn::Add(x, x), -20, 20));
  return hn::Div(grown, hn::Add(grown, splat(2)));
}

/// With AVX-512 it multiplies, which is several times as fast as the divider. It rounds correctly
/// from 2^-102 up. Below that its correction underflows, so the last bit may differ.
HWY_INLINE Floats square_root(Floats x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const Floats estimate = hn::ApproximateReciprocalSqrt(x);
  const Floats rough = hn::Mul(x, estimate);
  const Floats slope = hn::Mul(estimate, splat(0.5F));
  const Floats error = hn::NegMulAdd(rough, slope, splat(0.5F));
  const Floats root = hn::MulAdd(rough, error, rough);
  const Floats rounded =
      hn::MulAdd(hn::NegMulAdd(root, root, x), hn::MulAdd(slope, error, slope), root);
  // Zero and infinity are their own roots.
  return hn::IfThenElse(hn::Eq(hn::Abs(x), hn::Add(x, x)), x, rounded);
#else
  return hn::Sqrt(x);
#endif
}

/// `value` where `x` is positive and finite, and what a logarithm gives elsewhere.
HWY_INLINE Floats with_log_limits(Floats x, Floats value) {
  const Floats outside = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-INFINITY), splat(NAN));
  return hn::IfThenElse(hn::Gt(x, splat(0)), hn::IfThenElse(hn::Eq(x, splat(INFINITY)), x, value),
                        outside);
}

// The next three are minimax fits by ratios of polynomials, within 3e-7.

/// The share of a standard normal distribution between 0 and x, over x, for s = x * x up to 5.5^2.
HWY_INLINE Floats mean_normal_height(Floats s) {
  return hn::Div(
      polynomial(s, 0.398942232F, 0.0338527821F, 4.67726961e-3F, 1.68827115e-4F, 6.352132e-6F,
                 2.27493278e-8F),
      polynomial(s, 1, 0.251522273F, 0.0286459513F, 1.884453e-3F, 7.36479851e-5F, 1.19750393e-6F));
}

HWY_INLINE Floats gelu(Floats any) {
  const Floats x = limit(any, -5.5F, 5.5F);
  const Floats share_below = hn::MulAdd(x, mean_normal_height(hn::Mul(x, x)), splat(0.5F));
  return hn::Mul(any, hn::IfThenZeroElse(hn::Lt(any, splat(-5.3F)), share_below));
}

HWY_INLINE Floats gelu_slope(Floats any) {
  const Floats x = limit(any, -6, 6);
  const Floats s = hn::Mul(x, x);
  const Floats ratio =
      hn::Div(polynomial(s, 0.797884524F, -0.0223711245F, 0.0138573349F, 2.02733674e-4F,
                         3.40919032e-5F, 9.22536685e-7F, 1.70464318e-8F),
              polynomial(s, 1, 0.305294901F, 0.0441336408F, 3.97151476e-3F, 2.45324773e-4F,
                         1.03077628e-5F, 3.38980755e-7F, 1.31477285e-9F));
  return hn::IfThenZeroElse(hn::Lt(any, splat(-5.8F)), hn::MulAdd(x, ratio, splat(0.5F)));
}

HWY_INLINE Floats error_function(Floats any) {
  const Floats x = limit(hn::Mul(any, splat(std::numbers::sqrt2_v<float>)), -5.5F, 5.5F);
  const Floats value = hn::Mul(hn::Add(x, x), mean_normal_height(hn::Mul(x, x)));
  return hn::IfThenElse(hn::Gt(hn::Abs(x), splat(5.3F)), hn::CopySignToAbs(splat(1), x),
                        limit(value, -1, 1));
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
