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

// Sanitizers keep a tile out of registers anyway, and unrolling under them takes minutes to build.
#ifndef LOCKSTEP_UNROLL
#if HWY_IS_ASAN
#define LOCKSTEP_UNROLL
#else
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
#if HWY_TARGET <= HWY_AVX2 && HWY_ARCH_X86
  hn::BlendedStore(value, hn::FirstN(kFloats, count), kFloats, to);
#else
  std::array<float, kLanes> lanes;
  store(value, lanes.data());
  std::memcpy(to, lanes.data(), count * sizeof(float));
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

/// exp(x) as scale * (1 + fraction), for x in [-87, 88].
struct ExpParts {
  Floats scale;
  Floats fraction;
};

HWY_INLINE ExpParts exp_parts(Floats x) {
  const Ints power = hn::NearestInt(hn::Mul(x, splat(std::numbers::log2e_v<float>)));
  const Floats whole = hn::ConvertTo(kFloats, power);
  // ln 2 in two parts, of which the first multiplies exactly.
  const Floats rest =
      hn::NegMulAdd(whole, splat(1.42860682e-6F), hn::NegMulAdd(whole, splat(0.693145752F), x));
  // Taylor's series in pairs of terms, which shortens the chain that the result waits for.
  const Floats squared = hn::Mul(rest, rest);
  const Floats high = hn::MulAdd(polynomial(rest, 1.0F / 720, 1.0F / 5040), squared,
                                 polynomial(rest, 1.0F / 24, 1.0F / 120));
  const Floats series = hn::MulAdd(high, squared, polynomial(rest, 1.0F / 2, 1.0F / 6));
  return {hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::Add(power, hn::Set(kInts, 127)))),
          hn::MulAdd(squared, series, rest)};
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
  // The last binade is reached by doubling, since its scale alone would overflow.
  const auto huge = hn::Gt(x, splat(88));
  const Floats reduced = hn::IfThenElse(huge, hn::Sub(x, splat(std::numbers::ln2_v<float>)), x);
  const ExpParts parts = exp_parts(limit(reduced, -87.3F, 88.3F));
  const Floats value = hn::MulAdd(parts.scale, parts.fraction, parts.scale);
  return hn::IfThenZeroElse(hn::Lt(x, splat(-87.3F)),
                            hn::IfThenElse(huge, hn::Add(value, value), value));
}

HWY_INLINE Floats small_expm1(Floats x) {
  const ExpParts parts = exp_parts(x);
  return hn::MulAdd(parts.scale, parts.fraction, hn::Sub(parts.scale, splat(1)));
}

HWY_INLINE Floats logistic(Floats x) {
  const ExpParts parts = exp_parts(limit(hn::Neg(x), -87, 88));
  return hn::Div(splat(1), hn::MulAdd(parts.scale, parts.fraction, hn::Add(parts.scale, splat(1))));
}

HWY_INLINE Floats hyperbolic_tangent(Floats x) {
  const Floats grown = small_expm1(limit(hn::Add(x, x), -20, 20));
  return hn::Div(grown, hn::Add(grown, splat(2)));
}

/// `value` where `x` is positive and finite, and what a logarithm gives elsewhere.
HWY_INLINE Floats with_log_limits(Floats x, Floats value) {
  const Floats outside = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-INFINITY), splat(NAN));
  return hn::IfThenElse(hn::Gt(x, splat(0)), hn::IfThenElse(hn::Eq(x, splat(INFINITY)), x, value),
                        outside);
}

/// erfc(x) / exp(-x * x), for x from 0 on. Abramowitz and Stegun, 7.1.26.
HWY_INLINE Floats scaled_tail(Floats x) {
  const Floats t = hn::Div(splat(1), hn::MulAdd(x, splat(0.3275911F), splat(1)));
  return hn::Mul(
      t, polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F));
}

/// The standard normal distribution at one point.
struct NormalCurve {
  Floats height;
  Floats share_below;
};

HWY_INLINE NormalCurve normal_curve(Floats x) {
  constexpr float kRootOfHalf = 1 / std::numbers::sqrt2_v<float>;
  const Floats exponent = hn::Mul(hn::Mul(x, x), splat(-0.5F));
  const ExpParts parts = exp_parts(limit(exponent, -80, 0));
  const Floats bell = hn::IfThenZeroElse(hn::Lt(exponent, splat(-80)),
                                         hn::MulAdd(parts.scale, parts.fraction, parts.scale));
  const Floats tail =
      hn::Mul(hn::Mul(bell, splat(0.5F)), scaled_tail(hn::Mul(hn::Abs(x), splat(kRootOfHalf))));
  return {hn::Mul(bell, splat(kRootOfHalf * std::numbers::inv_sqrtpi_v<float>)),
          hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail))};
}

HWY_INLINE Floats error_function(Floats x) {
  const Floats size = hn::Abs(x);
  const Floats squared = hn::Mul(x, x);
  const Floats series =
      polynomial(squared, 1, -1.0F / 3, 1.0F / 10, -1.0F / 42, 1.0F / 216, -1.0F / 1320);
  const Floats near_zero =
      hn::Mul(hn::Mul(size, splat(2 * std::numbers::inv_sqrtpi_v<float>)), series);
  const Floats tail = scaled_tail(size);
  const ExpParts parts = exp_parts(limit(hn::Neg(squared), -80, 0));
  const Floats far =
      hn::NegMulAdd(tail, hn::MulAdd(parts.scale, parts.fraction, parts.scale), splat(1));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, splat(0.5F)), near_zero, far), x);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
