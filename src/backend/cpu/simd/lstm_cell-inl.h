// Highway includes this once for each instruction set.
#if defined(LOCKSTEP_SIMD_LSTM_CELL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_LSTM_CELL_INL_H
#undef LOCKSTEP_SIMD_LSTM_CELL_INL_H
#else
#define LOCKSTEP_SIMD_LSTM_CELL_INL_H
#endif

#include "backend/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

/// A minimax fit of tanh(x) / x on [0, 9], as a ratio of polynomials in x * x.
inline constexpr std::array<float, 5> kTanhAbove = {1, 0.133839801F, 3.49899638e-3F, 2.06612676e-5F,
                                                    1.34198279e-8F};
inline constexpr std::array<float, 5> kTanhBelow = {1, 0.46717301F, 0.0258902069F, 3.29103874e-4F,
                                                    7.80473215e-7F};

/// factor * p(scale * s)
HWY_INLINE Floats scaled_polynomial(Floats s, const std::array<float, 5>& p, float factor,
                                    float scale) {
  const float square = scale * scale;
  return polynomial(s, factor * p[0], factor * scale * p[1], factor * square * p[2],
                    factor * square * scale * p[3], factor * square * square * p[4]);
}

/// Within 4e-7, in half the instructions of hyperbolic_tangent.
HWY_INLINE Floats quick_tanh(Floats any) {
  const Floats x = limit(any, -9, 9);
  const Floats s = hn::Mul(x, x);
  return hn::Div(hn::Mul(x, scaled_polynomial(s, kTanhAbove, 1, 1)),
                 scaled_polynomial(s, kTanhBelow, 1, 1));
}

/// (1 + tanh(z / 2)) / 2, with the halves in the coefficients.
HWY_INLINE Floats quick_sigmoid(Floats any) {
  const Floats z = limit(any, -18, 18);
  const Floats s = hn::Mul(z, z);
  return hn::MulAdd(z,
                    hn::Div(scaled_polynomial(s, kTanhAbove, 0.25F, 0.25F),
                            scaled_polynomial(s, kTanhBelow, 1, 0.25F)),
                    splat(0.5F));
}

HWY_INLINE std::array<Floats, 4> activate_four(const std::array<Floats, 4>& z) {
  return {quick_sigmoid(z[0]), quick_sigmoid(z[1]), quick_tanh(z[2]), quick_sigmoid(z[3])};
}

HWY_INLINE Floats sigmoid_slope(Floats y) { return hn::NegMulAdd(y, y, y); }
HWY_INLINE Floats tanh_slope(Floats y) { return hn::NegMulAdd(y, y, splat(1)); }

struct CellGradient {
  /// Of the gates before their activations.
  std::array<Floats, 4> dz;
  Floats dc_before;
};

HWY_INLINE CellGradient cell_gradient(const std::array<Floats, 4>& gates, Floats c_before,
                                      Floats dh, Floats dc_after) {
  const auto& [i, f, g, o] = gates;
  const Floats squashed = quick_tanh(hn::MulAdd(f, c_before, hn::Mul(i, g)));
  const Floats dc = hn::MulAdd(hn::Mul(dh, o), tanh_slope(squashed), dc_after);
  return {
      {hn::Mul(dc, hn::Mul(g, sigmoid_slope(i))), hn::Mul(dc, hn::Mul(c_before, sigmoid_slope(f))),
       hn::Mul(dc, hn::Mul(i, tanh_slope(g))), hn::Mul(squashed, hn::Mul(dh, sigmoid_slope(o)))},
      hn::Mul(dc, f)};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
