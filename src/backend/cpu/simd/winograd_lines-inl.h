// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_WINOGRAD_LINES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_WINOGRAD_LINES_INL_H
#undef LOCKSTEP_SIMD_WINOGRAD_LINES_INL_H
#else
#define LOCKSTEP_SIMD_WINOGRAD_LINES_INL_H
#endif

#include "backend/cpu/simd/math-inl.h"

// Winograd's transforms along one axis. They evaluate polynomials at a few points, and interpolate.
HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

template <int kCount>
using Line = std::array<Floats, kCount>;

/// x + factor * y
HWY_INLINE Floats plus(Floats x, float factor, Floats y) { return hn::MulAdd(splat(factor), y, x); }
HWY_INLINE Floats times(float factor, Floats x) { return hn::Mul(splat(factor), x); }

/// At 0, 1, -1 and infinity. Each output depends on its own three inputs alone, so zeros and ties
/// stay exact.
struct TwoOutputs {
  static constexpr int kOutputs = 2;

  static HWY_INLINE Line<4> from_inputs(const Line<4>& d) {
    return {hn::Sub(d[0], d[2]), hn::Add(d[1], d[2]), hn::Sub(d[2], d[1]), hn::Sub(d[3], d[1])};
  }
  static HWY_INLINE Line<4> from_kernel(const Line<3>& g) {
    const Floats even = times(0.5F, hn::Add(g[0], g[2]));
    return {g[0], plus(even, 0.5F, g[1]), plus(even, -0.5F, g[1]), g[2]};
  }
  static HWY_INLINE Line<2> to_outputs(const Line<4>& m) {
    return {hn::Add(m[0], hn::Add(m[1], m[2])), hn::Add(hn::Sub(m[1], m[2]), m[3])};
  }
  static HWY_INLINE Line<4> from_outputs(const Line<2>& y) {
    return {y[0], hn::Add(y[0], y[1]), hn::Sub(y[0], y[1]), y[1]};
  }
  static HWY_INLINE Line<3> to_kernel(const Line<4>& u) {
    const Floats even = times(0.5F, hn::Add(u[1], u[2]));
    return {hn::Add(u[0], even), times(0.5F, hn::Sub(u[1], u[2])), hn::Add(even, u[3])};
  }
};

/// At 0, a, -a, b, -b and infinity. With a = 1 / b near 2/3, rounding errors grow far less than
/// with the textbook's 1 and 2.
struct FourOutputs {
  static constexpr int kOutputs = 4;
  static constexpr double kA = 2.0 / 3;
  static constexpr double kB = 1.5;
  static constexpr float kA1 = kA, kA2 = kA * kA, kA3 = kA * kA * kA;
  static constexpr float kB1 = kB, kB2 = kB * kB, kB3 = kB * kB * kB;
  static constexpr float kSquares = kA * kA + kB * kB;
  /// One over the product of a point's distances to the others.
  static constexpr float kScaleA = 1 / (2 * kA * kA * (kA * kA - kB * kB));
  static constexpr float kScaleB = 1 / (2 * kB * kB * (kB * kB - kA * kA));

  static HWY_INLINE Line<6> from_inputs(const Line<6>& d) {
    const Floats even_a = plus(d[4], -kB2, d[2]);
    const Floats odd_a = plus(d[3], -kB2, d[1]);
    const Floats even_b = plus(d[4], -kA2, d[2]);
    const Floats odd_b = plus(d[3], -kA2, d[1]);
    return {plus(hn::Add(d[0], d[4]), -kSquares, d[2]),
            plus(even_a, kA1, odd_a),
            plus(even_a, -kA1, odd_a),
            plus(even_b, kB1, odd_b),
            plus(even_b, -kB1, odd_b),
            plus(hn::Add(d[1], d[5]), -kSquares, d[3])};
  }
  static HWY_INLINE Line<6> from_kernel(const Line<3>& g) {
    const Floats even_a = times(kScaleA, plus(g[0], kA2, g[2]));
    const Floats even_b = times(kScaleB, plus(g[0], kB2, g[2]));
    return {g[0],
            plus(even_a, kScaleA * kA1, g[1]),
            plus(even_a, -kScaleA * kA1, g[1]),
            plus(even_b, kScaleB * kB1, g[1]),
            plus(even_b, -kScaleB * kB1, g[1]),
            g[2]};
  }
  static HWY_INLINE Line<4> to_outputs(const Line<6>& m) {
    const Floats even_a = hn::Add(m[1], m[2]);
    const Floats odd_a = hn::Sub(m[1], m[2]);
    const Floats even_b = hn::Add(m[3], m[4]);
    const Floats odd_b = hn::Sub(m[3], m[4]);
    return {hn::Add(m[0], hn::Add(even_a, even_b)), plus(times(kA1, odd_a), kB1, odd_b),
            plus(times(kA2, even_a), kB2, even_b), plus(plus(m[5], kA3, odd_a), kB3, odd_b)};
  }
  static HWY_INLINE Line<6> from_outputs(const Line<4>& y) {
    const Floats even_a = plus(y[0], kA2, y[2]);
    const Floats odd_a = plus(y[1], kA2, y[3]);
    const Floats even_b = plus(y[0], kB2, y[2]);
    const Floats odd_b = plus(y[1], kB2, y[3]);
    return {y[0],
            plus(even_a, kA1, odd_a),
            plus(even_a, -kA1, odd_a),
            plus(even_b, kB1, odd_b),
            plus(even_b, -kB1, odd_b),
            y[3]};
  }
  static HWY_INLINE Line<3> to_kernel(const Line<6>& u) {
    const Floats even_a = times(kScaleA, hn::Add(u[1], u[2]));
    const Floats even_b = times(kScaleB, hn::Add(u[3], u[4]));
    return {hn::Add(u[0], hn::Add(even_a, even_b)),
            plus(times(kScaleA * kA1, hn::Sub(u[1], u[2])), kScaleB * kB1, hn::Sub(u[3], u[4])),
            plus(plus(u[5], kA2, even_a), kB2, even_b)};
  }
};

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
