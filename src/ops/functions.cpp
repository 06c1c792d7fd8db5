#include <cmath>
#include <numbers>

#include "ops/families.h"

// Elementwise functions that are made of others.
namespace lockstep {
namespace {

using In = const Tensor&;

Tensor other_leg(In x) { return sqrt((1 - x) * (1 + x)); }

Tensor on_bits(Op op, const Operand& a, const Operand& b) {
  return emit_binary(op, a, b, common_dtype(a, b));
}

/// Shifts in zeros. Back ends differ beyond the width, so they are never asked.
Tensor shifted(Op op, In x, const Operand& bits) {
  require(is_integer(x.dtype()), "only integers can be shifted, got {}", x.dtype());
  const Tensor count = conform(bits, x.dtype(), bits.number() ? Shape() : bits.tensor().shape());
  const Tensor is_within = logical_and(count >= 0, count < 8 * size_of(x.dtype()));
  return where(is_within, on_bits(op, x, where(is_within, count, 0)), 0);
}

Tensor in_common_dtype(const Operand& x, const Operand& other) {
  return conform(x, common_dtype(x, other), x.number() ? Shape() : x.tensor().shape());
}

}  // namespace

Tensor ceil(In x) { return -floor(-as_float(x)); }
Tensor trunc(In x) { return where(x < 0, ceil(x), floor(x)); }
Tensor exp2(In x) { return pow(2, x); }
Tensor atan(In x) { return atan2(x, 1); }

Tensor log2(In x) {
  return rounded_once(x, [](In v) { return log(v) / std::numbers::ln2; });
}

Tensor log10(In x) {
  return rounded_once(x, [](In v) { return log(v) / std::numbers::ln10; });
}

Tensor cbrt(In x) {
  return rounded_once(x, [](In v) { return sign(v) * pow(abs(v), 1.0 / 3); });
}

Tensor tan(In x) {
  return rounded_once(x, [](In v) { return sin(v) / cos(v); });
}

Tensor asin(In x) {
  return rounded_once(x, [](In v) { return atan2(v, other_leg(v)); });
}

Tensor acos(In x) {
  return rounded_once(x, [](In v) { return atan2(other_leg(v), v); });
}

Tensor sinh(In x) {
  return rounded_once(x, [](In v) { return 0.5 * (expm1(v) - expm1(-v)); });
}

Tensor cosh(In x) {
  return rounded_once(x, [](In v) { return 0.5 * (exp(v) + exp(-v)); });
}

Tensor asinh(In x) {
  return rounded_once(x, [](In v) {
    // Each form gets a harmless argument where the other is used, which keeps NaN from gradients.
    const Tensor size = where(v < 0, -v, v);
    const Tensor is_large = size > 1e9;
    const Tensor small = where(is_large, 1, size);
    const Tensor result = where(is_large, log(where(is_large, size, 1)) + std::numbers::ln2,
                                log1p(small + small * small / (1 + sqrt(1 + small * small))));
    return where(v < 0, -result, result);
  });
}

Tensor acosh(In x) {
  return rounded_once(x, [](In v) { return asinh(sqrt(v - 1) * sqrt(v + 1)); });
}

Tensor atanh(In x) {
  return rounded_once(x, [](In v) { return 0.5 * (log1p(v) - log1p(-v)); });
}

Tensor hypot(const Operand& a, const Operand& b) {
  const Tensor x = abs(as_float(in_common_dtype(a, b)));
  const Tensor y = abs(as_float(in_common_dtype(b, a)));
  const Tensor larger = maximum(x, y);
  const Tensor is_plain = logical_and(larger > 0, is_finite(larger));
  const Tensor ratio = where(is_plain, minimum(x, y), 0) / where(is_plain, larger, 1);
  return where(logical_or(is_inf(x), is_inf(y)), INFINITY, larger * sqrt(1 + square(ratio)));
}

Tensor logaddexp(const Operand& a, const Operand& b) {
  const Tensor x = as_float(in_common_dtype(a, b));
  const Tensor y = as_float(in_common_dtype(b, a));
  const Tensor larger = stop_gradient(maximum(x, y));
  const Tensor shift = where(is_finite(larger), larger, 0);
  // One term is 0, so a tiny other one keeps its digits.
  const Tensor first = where(x < y, y, x) - shift;
  const Tensor second = where(x < y, x, y) - shift;
  return shift + log1p(expm1(first) + exp(second));
}

Tensor bitwise_and(const Operand& a, const Operand& b) { return on_bits(Op::And, a, b); }
Tensor bitwise_or(const Operand& a, const Operand& b) { return on_bits(Op::Or, a, b); }
Tensor bitwise_xor(const Operand& a, const Operand& b) { return on_bits(Op::Xor, a, b); }

Tensor bitwise_not(In x) {
  if (x.dtype() == DType::Bool) return logical_not(x);
  return bitwise_xor(x, cast(full({}, -1, DType::Int32), x.dtype()));
}

Tensor left_shift(const Operand& x, const Operand& bits) {
  return shifted(Op::ShiftLeft, in_common_dtype(x, bits), bits);
}

Tensor right_shift(const Operand& x, const Operand& bits) {
  const Tensor values = in_common_dtype(x, bits);
  if (!is_integer(values.dtype()) || is_unsigned(values.dtype()))
    return shifted(Op::ShiftRight, values, bits);
  const Tensor signs = -cast(values < 0, values.dtype());
  return bitwise_xor(shifted(Op::ShiftRight, bitwise_xor(values, signs), bits), signs);
}

}  // namespace lockstep
