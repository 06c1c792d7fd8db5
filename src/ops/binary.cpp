#include <cmath>

#include "ops/families.h"

namespace lockstep {
namespace {

Types infer_arithmetic(const Types& inputs, const Attributes& /*attributes*/) {
  require(expect_alike(inputs, 2).dtype != DType::Bool, "expected numbers, got {}", inputs[0]);
  return {inputs[0]};
}

Types infer_float_binary(const Types& inputs, const Attributes& /*attributes*/) {
  expect_floats(inputs);
  return {expect_alike(inputs, 2)};
}

Types infer_bitwise(const Types& inputs, const Attributes& /*attributes*/) {
  require(!is_float(expect_alike(inputs, 2).dtype), "expected integers or booleans, got {}",
          inputs[0]);
  return {inputs[0]};
}

Types infer_comparison(const Types& inputs, const Attributes& /*attributes*/) {
  return {{DType::Bool, expect_alike(inputs, 2).shape}};
}

Types infer_select(const Types& inputs, const Attributes& /*attributes*/) {
  expect_operands(inputs, 3);
  expect_type(inputs[0], {DType::Bool, inputs[1].shape});
  expect_type(inputs[2], inputs[1]);
  return {inputs[1]};
}

template <class Formula>
OpRules differentiable(Op op, std::string_view name, decltype(OpRules::infer) infer,
                       Formula /*formula*/) {
  return {op, name, infer, all_axes,
          [](const Backward& b) { return Formula()(b.inputs[0], b.inputs[1], b.y(), b.dy()); }};
}

/// The winner takes the gradient, and a tie splits it.
TensorList share_gradient(const Tensor& a_wins, const Tensor& tie, const Tensor& dy) {
  const Tensor to_a = where(a_wins, dy, where(tie, dy * 0.5, 0));
  return {to_a, dy - to_a};
}

Shape operand_shape(const Operand& operand) {
  return operand.number() ? Shape() : operand.tensor().shape();
}

Tensor on_numbers(Op op, const Operand& a, const Operand& b) {
  const DType dtype = common_dtype(a, b);
  return emit_binary(op, a, b, dtype == DType::Bool ? DType::Int32 : dtype);
}

Tensor on_floats(Op op, const Operand& a, const Operand& b) {
  const DType dtype = common_dtype(a, b);
  return emit_binary(op, a, b, is_float(dtype) ? dtype : DType::Float32);
}

/// Whether a remainder towards zero is not the one towards minus infinity.
Tensor has_other_sign(const Tensor& remainder, const Operand& divisor) {
  return logical_and(not_equal(remainder, 0), not_equal(remainder < 0, divisor < 0));
}

}  // namespace

DType common_dtype(const Operand& a, const Operand& b) {
  if (a.number() && b.number()) return DType::Float32;
  if (!a.number() && !b.number()) return promote(a.tensor().dtype(), b.tensor().dtype());
  const Operand& scalar = a.number() ? a : b;
  const DType dtype = (a.number() ? b : a).tensor().dtype();
  const double number = scalar.number().value_or(0);
  if (is_float(dtype)) return dtype;
  if (number != std::floor(number)) return DType::Float32;
  if (dtype != DType::Bool && holds(dtype, number)) return dtype;
  if (holds(DType::Int32, number)) return promote(dtype, DType::Int32);
  return scalar.integer() ? promote(dtype, DType::Int64) : DType::Float32;
}

Tensor conform(const Operand& operand, DType dtype, const Shape& shape) {
  const std::optional<double> number = operand.number();
  if (!number) return broadcast_to(cast(operand.tensor(), dtype), shape);
  const std::optional<int64_t> integer = operand.integer();
  if (!integer || !is_integer(dtype)) return full(shape, *number, dtype);
  return broadcast_to(constant(Array::copy_of(&*integer, DType::Int64, {}).astype(dtype)), shape);
}

Tensor emit_binary(Op op, const Operand& a, const Operand& b, DType dtype) {
  const Shape shape = broadcast_shapes(operand_shape(a), operand_shape(b));
  return emit(op, {conform(a, dtype, shape), conform(b, dtype, shape)});
}

std::vector<OpRules> binary_rules() {
  using T = const Tensor&;
  using L = TensorList;
  std::vector<OpRules> rules = {
      differentiable(Op::Add, "add", infer_arithmetic,
                     [](T, T, T, T dy) {
                       return L{dy, dy};
                     }),
      differentiable(Op::Sub, "sub", infer_arithmetic,
                     [](T, T, T, T dy) {
                       return L{dy, -dy};
                     }),
      differentiable(Op::Mul, "mul", infer_arithmetic,
                     [](T a, T b, T, T dy) {
                       return L{dy * b, dy * a};
                     }),
      differentiable(Op::Div, "div", infer_arithmetic,
                     [](T, T b, T y, T dy) {
                       return L{dy / b, -(dy / b * y)};
                     }),
      differentiable(Op::Rem, "rem", infer_arithmetic,
                     [](T a, T b, T y, T dy) {
                       return L{dy, dy * round((y - a) / b)};
                     }),
      differentiable(Op::Pow, "pow", infer_float_binary,
                     [](T a, T b, T y, T dy) {
                       return L{dy * where(equal(b, 0), 0, b * pow(a, b - 1)),
                                dy * y * log(where(equal(a, 0), 1, a))};
                     }),
      differentiable(Op::Atan2, "atan2", infer_float_binary,
                     [](T a, T b, T, T dy) {
                       const Tensor scale = dy / (a * a + b * b);
                       return L{scale * b, -(scale * a)};
                     }),
      {Op::Assign, "assign",
       [](const Types& in, const Attributes&) { return Types{expect_alike(in, 2)}; }, all_axes,
       [](const Backward& b) { return L{b.dy()}; },
       [](const L& in, const Attributes&) { return L{in[1]}; }},
      {Op::Shortcut, "shortcut",
       [](const Types& in, const Attributes&) { return Types{expect_alike(in, 2)}; }, all_axes,
       nullptr, [](const L& in, const Attributes&) { return L{in[1]}; }},
      differentiable(Op::Max, "max", infer_arithmetic,
                     [](T a, T b, T, T dy) { return share_gradient(a > b, equal(a, b), dy); }),
      differentiable(Op::Min, "min", infer_arithmetic,
                     [](T a, T b, T, T dy) { return share_gradient(a < b, equal(a, b), dy); }),
      {Op::And, "and", infer_bitwise, all_axes},
      {Op::Or, "or", infer_bitwise, all_axes},
      {Op::Xor, "xor", infer_bitwise, all_axes},
      {Op::ShiftLeft, "shift_left", infer_bitwise, all_axes},
      {Op::ShiftRight, "shift_right", infer_bitwise, all_axes},
      {Op::Equal, "equal", infer_comparison, all_axes},
      {Op::NotEqual, "not_equal", infer_comparison, all_axes},
      {Op::Less, "less", infer_comparison, all_axes},
      {Op::LessEqual, "less_equal", infer_comparison, all_axes},
      {Op::Select, "select", infer_select, all_axes,
       [](const Backward& b) {
         return L{{}, where(b.inputs[0], b.dy(), 0), where(b.inputs[0], 0, b.dy())};
       }},
  };
  for (OpRules& entry : rules) entry.elementwise = true;
  return rules;
}

Tensor operator+(const Operand& a, const Operand& b) { return on_numbers(Op::Add, a, b); }
Tensor operator-(const Operand& a, const Operand& b) { return on_numbers(Op::Sub, a, b); }
Tensor operator*(const Operand& a, const Operand& b) { return on_numbers(Op::Mul, a, b); }
Tensor operator/(const Operand& a, const Operand& b) { return on_floats(Op::Div, a, b); }
Tensor maximum(const Operand& a, const Operand& b) { return on_numbers(Op::Max, a, b); }
Tensor minimum(const Operand& a, const Operand& b) { return on_numbers(Op::Min, a, b); }

Tensor divide_no_nan(const Operand& a, const Operand& b) {
  const Tensor is_zero = equal(b, 0);
  return where(is_zero, 0, a / where(is_zero, 1, b));
}

Tensor mod(const Operand& a, const Operand& b) {
  const Tensor remainder = on_numbers(Op::Rem, a, b);
  return where(has_other_sign(remainder, b), remainder + b, remainder);
}

Tensor floor_divide(const Operand& a, const Operand& b) {
  const Tensor remainder = on_numbers(Op::Rem, a, b);
  const Tensor quotient = on_numbers(Op::Div, a, b);
  // The quotient of floats may have been rounded up to a whole number.
  const Tensor whole = is_float(quotient.dtype())
                           ? where(is_finite(quotient), round((a - remainder) / b), floor(quotient))
                           : quotient;
  return where(has_other_sign(remainder, b), whole - 1, whole);
}

Tensor atan2(const Operand& y, const Operand& x) { return on_floats(Op::Atan2, y, x); }

Tensor pow(const Operand& base, const Operand& exponent) {
  if (!base.number() && exponent.number() == 2.0) return square(as_float(base.tensor()));
  if (!base.number() && exponent.number() == 3.0) return square(as_float(base.tensor())) * base;
  return on_floats(Op::Pow, base, exponent);
}

Tensor clip(const Tensor& x, const Operand& low, const Operand& high) {
  return where(x < low, low, where(x > high, high, x));
}

Tensor equal(const Operand& a, const Operand& b) { return on_numbers(Op::Equal, a, b); }
Tensor not_equal(const Operand& a, const Operand& b) { return on_numbers(Op::NotEqual, a, b); }
Tensor operator<(const Operand& a, const Operand& b) { return on_numbers(Op::Less, a, b); }
Tensor operator<=(const Operand& a, const Operand& b) { return on_numbers(Op::LessEqual, a, b); }
Tensor operator>(const Operand& a, const Operand& b) { return b < a; }
Tensor operator>=(const Operand& a, const Operand& b) { return b <= a; }
Tensor logical_and(const Tensor& a, const Tensor& b) {
  return emit_binary(Op::And, a, b, DType::Bool);
}
Tensor logical_or(const Tensor& a, const Tensor& b) {
  return emit_binary(Op::Or, a, b, DType::Bool);
}
Tensor logical_xor(const Tensor& a, const Tensor& b) {
  return emit_binary(Op::Xor, a, b, DType::Bool);
}
Tensor logical_not(const Tensor& x) { return emit_binary(Op::Xor, x, true, DType::Bool); }
Tensor is_finite(const Tensor& x) { return abs(as_float(x)) < INFINITY; }
Tensor is_nan(const Tensor& x) { return not_equal(x, x); }
Tensor is_inf(const Tensor& x) { return equal(abs(as_float(x)), INFINITY); }

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  const DType dtype = common_dtype(if_true, if_false);
  const Shape shape = broadcast_shapes(
      condition.shape(), broadcast_shapes(operand_shape(if_true), operand_shape(if_false)));
  return emit(Op::Select, {conform(condition, DType::Bool, shape), conform(if_true, dtype, shape),
                           conform(if_false, dtype, shape)});
}

}  // namespace lockstep
