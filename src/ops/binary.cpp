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
  return {op, name, infer,
          [](const Backward& b) { return Formula()(b.inputs[0], b.inputs[1], b.y(), b.dy()); }};
}

/// The winner takes the gradient, and a tie splits it.
TensorList share_gradient(const Tensor& a_wins, const Tensor& tie, const Tensor& dy) {
  const Tensor to_a = where(a_wins, dy, where(tie, dy * 0.5, 0));
  return {to_a, dy - to_a};
}

DType common_dtype(const Operand& a, const Operand& b, DType at_least) {
  DType dtype = at_least;
  for (const Operand* operand : {&a, &b}) {
    if (!operand->number()) dtype = promote(dtype, operand->tensor().dtype());
  }
  if (is_float(dtype)) return dtype;
  if (a.number() && b.number()) return DType::Float32;
  const std::optional<double> number = a.number() ? a.number() : b.number();
  if (!number) return dtype;
  return *number == std::floor(*number) && std::abs(*number) <= INT32_MAX ? DType::Int32
                                                                          : DType::Float32;
}

Shape operand_shape(const Operand& operand) {
  return operand.number() ? Shape() : operand.tensor().shape();
}

Tensor conform(const Operand& operand, DType dtype, const Shape& shape) {
  const std::optional<double> number = operand.number();
  return number ? full(shape, *number, dtype) : broadcast_to(cast(operand.tensor(), dtype), shape);
}

Tensor emit_binary(Op op, const Operand& a, const Operand& b, DType dtype) {
  const Shape shape = broadcast_shapes(operand_shape(a), operand_shape(b));
  return emit(op, {conform(a, dtype, shape), conform(b, dtype, shape)});
}

Tensor on_numbers(Op op, const Operand& a, const Operand& b) {
  return emit_binary(op, a, b, common_dtype(a, b, DType::Int32));
}

Tensor on_floats(Op op, const Operand& a, const Operand& b) {
  const DType dtype = common_dtype(a, b, DType::Int32);
  return emit_binary(op, a, b, is_float(dtype) ? dtype : DType::Float32);
}

}  // namespace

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
      differentiable(Op::Div, "div", infer_float_binary,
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
      differentiable(Op::Max, "max", infer_arithmetic,
                     [](T a, T b, T, T dy) { return share_gradient(a > b, equal(a, b), dy); }),
      differentiable(Op::Min, "min", infer_arithmetic,
                     [](T a, T b, T, T dy) { return share_gradient(a < b, equal(a, b), dy); }),
      {Op::And, "and", infer_bitwise},
      {Op::Or, "or", infer_bitwise},
      {Op::Xor, "xor", infer_bitwise},
      {Op::ShiftLeft, "shift_left", infer_bitwise},
      {Op::ShiftRight, "shift_right", infer_bitwise},
      {Op::Equal, "equal", infer_comparison},
      {Op::NotEqual, "not_equal", infer_comparison},
      {Op::Less, "less", infer_comparison},
      {Op::LessEqual, "less_equal", infer_comparison},
      {Op::Select, "select", infer_select,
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
  const Tensor wrong_sign = logical_and(not_equal(remainder, 0), not_equal(remainder < 0, b < 0));
  return where(wrong_sign, remainder + b, remainder);
}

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
Tensor logical_not(const Tensor& x) { return emit_binary(Op::Xor, x, true, DType::Bool); }
Tensor is_finite(const Tensor& x) { return abs(as_float(x)) < INFINITY; }

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  const DType dtype = common_dtype(if_true, if_false, DType::Bool);
  const Shape shape = broadcast_shapes(
      condition.shape(), broadcast_shapes(operand_shape(if_true), operand_shape(if_false)));
  return emit(Op::Select, {conform(condition, DType::Bool, shape), conform(if_true, dtype, shape),
                           conform(if_false, dtype, shape)});
}

}  // namespace lockstep
