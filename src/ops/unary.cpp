#include <numbers>

#include "ops/families.h"

namespace lockstep {
namespace {

Types infer_unary(const Types& inputs, const Attributes& /*attributes*/) {
  return {expect_alike(inputs, 1)};
}

Types infer_float_unary(const Types& inputs, const Attributes& attributes) {
  expect_floats(inputs);
  return infer_unary(inputs, attributes);
}

Types infer_convert(const Types& inputs, const Attributes& attributes) {
  return {{std::get<DType>(attributes), expect_alike(inputs, 1).shape}};
}

Types infer_bitcast(const Types& inputs, const Attributes& attributes) {
  const DType from = expect_alike(inputs, 1).dtype;
  const DType to = std::get<DType>(attributes);
  require(size_of(from) == size_of(to) && from != DType::Bool && to != DType::Bool,
          "expected numbers of one width, got {} and {}", from, to);
  return infer_convert(inputs, attributes);
}

/// The rules of a function of floats, from the formula of its cotangent.
template <class Formula>
OpRules float_function(Op op, std::string_view name, Formula /*formula*/) {
  const auto gradient = [](const Backward& b) -> TensorList {
    return {Formula()(b.x(), b.y(), b.dy())};
  };
  return {op, name, infer_float_unary, all_axes, gradient};
}

TensorList flat_gradient(const Backward& /*backward*/) { return {}; }

Tensor normal_share_below(const Tensor& x) {
  return 0.5 * (1 + erf(x * (1 / std::numbers::sqrt2)));
}

Tensor normal_density(const Tensor& x) {
  return exp(-0.5 * x * x) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}

Tensor as_number(const Tensor& x) { return x.dtype() == DType::Bool ? cast(x, DType::Int32) : x; }

}  // namespace

std::vector<OpRules> unary_rules() {
  using T = const Tensor&;
  OpRules relu_rules =
      float_function(Op::Relu, "relu", [](T, T y, T dy) { return where(y > 0, dy, 0); });
  relu_rules.decompose = [](const TensorList& in, const Attributes&) -> TensorList {
    return {maximum(in[0], 0)};
  };

  OpRules gelu_rules =
      float_function(Op::Gelu, "gelu", [](T x, T, T dy) { return dy * emit(Op::GeluSlope, {x}); });
  gelu_rules.decompose = [](const TensorList& in, const Attributes&) -> TensorList {
    return {in[0] * normal_share_below(in[0])};
  };
  OpRules slope_rules = float_function(Op::GeluSlope, "gelu_slope", [](T x, T, T dy) {
    return dy * normal_density(x) * (2 - x * x);
  });
  slope_rules.decompose = [](const TensorList& in, const Attributes&) -> TensorList {
    return {normal_share_below(in[0]) + in[0] * normal_density(in[0])};
  };

  std::vector<OpRules> rules = {
      {Op::Convert, "convert", infer_convert, all_axes,
       [](const Backward& b) -> TensorList { return {cast(b.dy(), b.x().dtype())}; }},
      {Op::Bitcast, "bitcast", infer_bitcast, all_axes, flat_gradient},
      {Op::StopGradient, "stop_gradient", infer_unary, all_axes, flat_gradient},
      {Op::Neg, "neg", infer_unary, all_axes,
       [](const Backward& b) -> TensorList { return {-b.dy()}; }},
      {Op::Abs, "abs", infer_unary, all_axes,
       [](const Backward& b) -> TensorList { return {b.dy() * sign(b.x())}; }},
      {Op::Sign, "sign", infer_unary, all_axes, flat_gradient},
      {Op::Floor, "floor", infer_float_unary, all_axes, flat_gradient},
      {Op::Round, "round", infer_float_unary, all_axes, flat_gradient},
      float_function(Op::Exp, "exp", [](T, T y, T dy) { return dy * y; }),
      float_function(Op::Expm1, "expm1", [](T, T y, T dy) { return dy * (y + 1); }),
      float_function(Op::Log, "log", [](T x, T, T dy) { return dy / x; }),
      float_function(Op::Log1p, "log1p", [](T x, T, T dy) { return dy / (x + 1); }),
      float_function(Op::Sqrt, "sqrt", [](T, T y, T dy) { return dy * 0.5 / y; }),
      float_function(Op::Rsqrt, "rsqrt", [](T x, T y, T dy) { return dy * -0.5 * y / x; }),
      float_function(Op::Sin, "sin", [](T x, T, T dy) { return dy * cos(x); }),
      float_function(Op::Cos, "cos", [](T x, T, T dy) { return -(dy * sin(x)); }),
      float_function(Op::Tanh, "tanh", [](T, T y, T dy) { return dy * (1 - y * y); }),
      float_function(Op::Sigmoid, "sigmoid", [](T, T y, T dy) { return dy * y * (1 - y); }),
      float_function(
          Op::Erf, "erf",
          [](T x, T, T dy) { return dy * (2 * std::numbers::inv_sqrtpi) * exp(-(x * x)); }),
      relu_rules,
      gelu_rules,
      slope_rules,
  };
  for (OpRules& entry : rules) entry.elementwise = true;
  return rules;
}

Tensor cast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : emit(Op::Convert, {x}, dtype);
}

Tensor bitcast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : emit(Op::Bitcast, {x}, dtype);
}

Tensor stop_gradient(const Tensor& x) { return emit(Op::StopGradient, {x}); }
Tensor operator-(const Tensor& x) { return emit(Op::Neg, {as_number(x)}); }
Tensor abs(const Tensor& x) { return is_unsigned(x.dtype()) ? x : emit(Op::Abs, {as_number(x)}); }
Tensor sign(const Tensor& x) {
  return is_unsigned(x.dtype()) ? minimum(x, 1) : emit(Op::Sign, {as_number(x)});
}
Tensor square(const Tensor& x) { return x * x; }
Tensor sqrt(const Tensor& x) { return emit(Op::Sqrt, {as_float(x)}); }
Tensor rsqrt(const Tensor& x) { return emit(Op::Rsqrt, {as_float(x)}); }
Tensor exp(const Tensor& x) { return emit(Op::Exp, {as_float(x)}); }
Tensor expm1(const Tensor& x) { return emit(Op::Expm1, {as_float(x)}); }
Tensor log(const Tensor& x) { return emit(Op::Log, {as_float(x)}); }
Tensor log1p(const Tensor& x) { return emit(Op::Log1p, {as_float(x)}); }
Tensor sin(const Tensor& x) { return emit(Op::Sin, {as_float(x)}); }
Tensor cos(const Tensor& x) { return emit(Op::Cos, {as_float(x)}); }
Tensor tanh(const Tensor& x) { return emit(Op::Tanh, {as_float(x)}); }
Tensor erf(const Tensor& x) { return emit(Op::Erf, {as_float(x)}); }
Tensor floor(const Tensor& x) { return emit(Op::Floor, {as_float(x)}); }
Tensor round(const Tensor& x) { return emit(Op::Round, {as_float(x)}); }
Tensor relu(const Tensor& x) { return emit(Op::Relu, {as_float(x)}); }
Tensor sigmoid(const Tensor& x) { return emit(Op::Sigmoid, {as_float(x)}); }

// `maximum` splits its gradient at a tie, which gives the right slope of 1/2 at 0.
Tensor softplus(const Tensor& x) { return maximum(x, 0) + log1p(exp(-abs(x))); }

}  // namespace lockstep
