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

/// whole + above / below
struct MixedFraction {
  HWY_INLINE Floats value() const { return hn::Add(hn::Div(above, below), whole); }

  Floats whole, above, below;
};

/// factor * tanh(x) / x for x * x = scale * s: a minimax fit on [0, 9] by a ratio of quartics. With
/// its whole part taken out and its divisor monic, it needs the fewest multiplications.
HWY_INLINE MixedFraction tanh_over_x(Floats s, double factor, double scale) {
  constexpr std::array kAbove = {1.0, 0.133839801, 3.49899638e-3, 2.06612676e-5, 1.34198279e-8};
  constexpr std::array kBelow = {1.0, 0.46717301, 0.0258902069, 3.29103874e-4, 7.80473215e-7};
  constexpr double kWhole = kAbove[4] / kBelow[4];
  const std::array unit = {kBelow[4] * scale * scale * scale * scale,
                           kBelow[4] * scale * scale * scale, kBelow[4] * scale * scale,
                           kBelow[4] * scale};
  const auto above = [&](int i) LOCKSTEP_INLINE_LAMBDA {
    return static_cast<float>(factor * (kAbove[i] - kWhole * kBelow[i]) / unit[i]);
  };
  const auto below = [&](int i) LOCKSTEP_INLINE_LAMBDA {
    return splat(static_cast<float>(kBelow[i] / unit[i]));
  };
  Floats divisor = hn::MulAdd(hn::Add(s, below(3)), s, below(2));
  divisor = hn::MulAdd(hn::MulAdd(divisor, s, below(1)), s, below(0));
  return {splat(static_cast<float>(factor * kWhole)),
          polynomial(s, above(0), above(1), above(2), above(3)), divisor};
}

HWY_INLINE Floats limit_for_tanh(Floats x) { return limit(x, -9, 9); }

/// Within 4e-7, in half the instructions of hyperbolic_tangent.
HWY_INLINE Floats tanh_of_limited(Floats x) {
  return hn::Mul(x, tanh_over_x(hn::Mul(x, x), 1, 1).value());
}

HWY_INLINE Floats quick_tanh(Floats x) { return tanh_of_limited(limit_for_tanh(x)); }

HWY_INLINE Floats limit_for_sigmoid(Floats z) { return limit(z, -40, 40); }

/// Within 2e-7. exp(-z) is 2^n p(-r) / p(r), where p is a minimax quadratic, so its division and
/// the sigmoid's become one.
HWY_INLINE Floats sigmoid_of_limited(Floats z) {
  constexpr float kLinear = 1 / 0.16625018;
  constexpr float kConstant = 2.00001252 / 0.16625018;
  // Adding this rounds to a whole number, and leaves the exponent of 2^n in the lowest bits.
  const Floats shifter = splat(0x1.8p23F + 127);
  const Floats shifted = hn::NegMulAdd(z, splat(std::numbers::log2e_v<float>), shifter);
  const Floats r = hn::MulAdd(hn::Sub(shifted, shifter), splat(std::numbers::ln2_v<float>), z);
  const Floats power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kWords, shifted)));
  const Floats above = hn::MulAdd(hn::Add(r, splat(kLinear)), r, splat(kConstant));
  return hn::Div(above, hn::MulAdd(hn::NegMulAdd(r, splat(2 * kLinear), above), power, above));
}

HWY_INLINE Floats quick_sigmoid(Floats z) { return sigmoid_of_limited(limit_for_sigmoid(z)); }

/// With the widest vectors the divider is the bottleneck, so two fractions share one division.
HWY_INLINE std::array<Floats, 2> values_of(const MixedFraction& a, const MixedFraction& b) {
  if constexpr (kLanes < 16) return {a.value(), b.value()};
  const Floats inverse = hn::Div(splat(1), hn::Mul(a.below, b.below));
  return {hn::MulAdd(hn::Mul(a.above, b.below), inverse, a.whole),
          hn::MulAdd(hn::Mul(b.above, a.below), inverse, b.whole)};
}

HWY_INLINE std::array<Floats, 2> two_tanhs(Floats one, Floats other) {
  const Floats x = limit_for_tanh(one);
  const Floats y = limit_for_tanh(other);
  const std::array ratios =
      values_of(tanh_over_x(hn::Mul(x, x), 1, 1), tanh_over_x(hn::Mul(y, y), 1, 1));
  return {hn::Mul(x, ratios[0]), hn::Mul(y, ratios[1])};
}

/// The tanh of the third, and of the others the sigmoid, as (1 + tanh(z / 2)) / 2.
HWY_INLINE std::array<Floats, 4> activate_four(const std::array<Floats, 4>& any) {
  const auto for_sigmoid = [](Floats z) LOCKSTEP_INLINE_LAMBDA {
    return tanh_over_x(hn::Mul(z, z), 0.25, 0.25);
  };
  const Floats i = limit(any[0], -18, 18);
  const Floats f = limit(any[1], -18, 18);
  const Floats g = limit_for_tanh(any[2]);
  const Floats o = limit(any[3], -18, 18);
  const std::array first = values_of(for_sigmoid(i), for_sigmoid(f));
  const std::array second = values_of(tanh_over_x(hn::Mul(g, g), 1, 1), for_sigmoid(o));
  const Floats half = splat(0.5F);
  return {hn::MulAdd(i, first[0], half), hn::MulAdd(f, first[1], half), hn::Mul(g, second[0]),
          hn::MulAdd(o, second[1], half)};
}

struct CellGradient {
  /// Of the gates before their activations.
  std::array<Floats, 4> dz;
  Floats dc_before;
};

HWY_INLINE Floats squashed_cell(const std::array<Floats, 4>& gates, Floats c_before) {
  return quick_tanh(hn::MulAdd(gates[1], c_before, hn::Mul(gates[0], gates[2])));
}

/// `squashed` is the tanh of the new c.
HWY_INLINE CellGradient cell_gradient(const std::array<Floats, 4>& gates, Floats c_before,
                                      Floats squashed, Floats dh, Floats dc_after) {
  const auto& [i, f, g, o] = gates;
  // The slopes are y (1 - y) and 1 - y y, with their factors in the order that shares most
  // products. Few of those are fused with a sum, which on Zen would compete with the stores.
  const auto rest_of = [](Floats y) LOCKSTEP_INLINE_LAMBDA { return hn::Sub(splat(1), y); };
  const Floats through_o = hn::Mul(dh, o);
  const Floats through_h = hn::Mul(through_o, squashed);
  const Floats dc = hn::Add(hn::NegMulAdd(through_h, squashed, through_o), dc_after);
  const Floats through_i = hn::Mul(dc, i);
  const Floats through_g = hn::Mul(through_i, g);
  const Floats through_f = hn::Mul(dc, f);
  return {{hn::Mul(through_g, rest_of(i)), hn::Mul(through_f, hn::Mul(c_before, rest_of(f))),
           hn::NegMulAdd(through_g, g, through_i), hn::Mul(through_h, rest_of(o))},
          through_f};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
