#include "core/convert.h"
#include "nn/activations.h"
#include "nn/layers/operations.h"

namespace lockstep {
namespace {

template <Tensor (*kFunction)(const Tensor&)>
Tensors of_tensor(const OperationCall& call) {
  return kFunction(call.tensor());
}

template <Tensor (*kFunction)(const Tensor&, const Tensor&)>
Tensors of_tensors(const OperationCall& call) {
  return kFunction(call.tensor(0), call.tensor(1));
}

template <Tensor (*kFunction)(const Operand&, const Operand&)>
Tensors of_operands(const OperationCall& call) {
  return kFunction(call.operand(0), call.operand(1));
}

template <Tensor (*kFunction)(const Tensor&, const Axes&, bool)>
Tensors of_axes(const OperationCall& call) {
  call.expect("initial", {});
  return kFunction(call.tensor(), call.axes(), call.keepdims());
}

Tensor variance_along(const Tensor& x, const Axes& axes, bool keepdims) {
  return mean(square(x - mean(x, axes, true)), axes, keepdims);
}

Tensor deviation_along(const Tensor& x, const Axes& axes, bool keepdims) {
  return sqrt(variance_along(x, axes, keepdims));
}

Tensors activation_operation(const OperationCall& call, const char* name) {
  return ActivationFunction(name)(call.tensor());
}

Tensors gelu_operation(const OperationCall& call) {
  if (call.settings["approximate"] == Config(false)) return activation_operation(call, "gelu");
  return approximate_gelu(call.tensor());
}

/// x in the dtype of the settings, if they name one.
Tensor in_set_dtype(const OperationCall& call, const Tensor& x) {
  const Config& name = call.settings["dtype"];
  if (!name.is_text()) return x;
  const DType dtype = parse_dtype(name.text());
  return cast(x, dtype == DType::BFloat16 ? dtype : compute_dtype_of(dtype));
}

Tensors argmax_operation(const OperationCall& call) {
  const Tensor positions = argmax(call.tensor(), call.axis());
  return call.keepdims() ? expand_dims(positions, call.axis()) : positions;
}

Tensors einsum_operation(const OperationCall& call) {
  const size_t count = call.options.arguments[kPositionalArguments].items().size();
  require(count == 2, "only an einsum of 2 operands is supported, got {}", count);
  return einsum(call.settings["subscripts"].text(), call.tensor(0), call.tensor(1));
}

Tensors one_hot_operation(const OperationCall& call) {
  const Tensor ids = call.tensor();
  return in_set_dtype(
      call, moveaxis(one_hot(ids, call.settings["num_classes"].integer()), -1, call.axis()));
}

Tensors normalize_operation(const OperationCall& call) {
  call.expect("order", 2);
  const Config& epsilon = call.settings["epsilon"];
  return unit_length(call.tensor(), call.axes(),
                     epsilon.is_null() ? kKerasEpsilon : epsilon.number());
}

Tensors round_operation(const OperationCall& call) {
  call.expect("decimals", 0);
  return round(call.tensor());
}

}  // namespace

OperationTable arithmetic_operations() {
  using C = const OperationCall&;
  return {
      {"Add", [](C c) -> Tensors { return c.operand(0) + c.operand(1); }},
      {"Subtract", [](C c) -> Tensors { return c.operand(0) - c.operand(1); }},
      {"Multiply", [](C c) -> Tensors { return c.operand(0) * c.operand(1); }},
      {"Divide", [](C c) -> Tensors { return c.operand(0) / c.operand(1); }},
      {"TrueDivide", [](C c) -> Tensors { return c.operand(0) / c.operand(1); }},
      {"DivideNoNan", of_operands<divide_no_nan>},
      {"Mod", of_operands<mod>},
      {"Power", of_operands<pow>},
      {"Maximum", of_operands<maximum>},
      {"Minimum", of_operands<minimum>},
      {"Equal", of_operands<equal>},
      {"NotEqual", of_operands<not_equal>},
      {"Less", [](C c) -> Tensors { return c.operand(0) < c.operand(1); }},
      {"LessEqual", [](C c) -> Tensors { return c.operand(0) <= c.operand(1); }},
      {"Greater", [](C c) -> Tensors { return c.operand(0) > c.operand(1); }},
      {"GreaterEqual", [](C c) -> Tensors { return c.operand(0) >= c.operand(1); }},
      {"LogicalAnd", of_tensors<logical_and>},
      {"LogicalOr", of_tensors<logical_or>},
      {"LogicalNot", of_tensor<logical_not>},
      {"Where", [](C c) -> Tensors { return where(c.tensor(), c.operand(1), c.operand(2)); }},
      {"Clip",
       [](C c) -> Tensors {
         return clip(c.tensor(), c.settings["x_min"].number(), c.settings["x_max"].number());
       }},
      {"Negative", [](C c) -> Tensors { return -c.tensor(); }},
      {"Abs", of_tensor<abs>},
      {"Absolute", of_tensor<abs>},
      {"Sign", of_tensor<sign>},
      {"Square", of_tensor<square>},
      {"Sqrt", of_tensor<sqrt>},
      {"Rsqrt", of_tensor<rsqrt>},
      {"Exp", of_tensor<exp>},
      {"Expm1", of_tensor<expm1>},
      {"Log", of_tensor<log>},
      {"Log1p", of_tensor<log1p>},
      {"Sin", of_tensor<sin>},
      {"Cos", of_tensor<cos>},
      {"Tanh", of_tensor<tanh>},
      {"Erf", of_tensor<erf>},
      {"Floor", of_tensor<floor>},
      {"Round", round_operation},
      {"StopGradient", of_tensor<stop_gradient>},
      {"Cast", [](C c) -> Tensors { return in_set_dtype(c, c.tensor()); }},
      {"ConvertToTensor", [](C c) -> Tensors { return in_set_dtype(c, c.tensor()); }},
      {"ZerosLike", [](C c) -> Tensors { return in_set_dtype(c, zeros_like(c.tensor())); }},
      {"OnesLike", [](C c) -> Tensors { return in_set_dtype(c, ones_like(c.tensor())); }},
      {"OneHot", one_hot_operation},
      {"Sum", of_axes<sum>},
      {"Mean", of_axes<mean>},
      {"Max", of_axes<max>},
      {"Amax", of_axes<max>},
      {"Min", of_axes<min>},
      {"Amin", of_axes<min>},
      {"Var", of_axes<variance_along>},
      {"Std", of_axes<deviation_along>},
      {"Any", of_axes<any>},
      {"All", of_axes<all>},
      {"Argmax", argmax_operation},
      {"Matmul", of_tensors<matmul>},
      {"Einsum", einsum_operation},
      {"Normalize", normalize_operation},
      {"Relu", of_tensor<relu>},
      {"Sigmoid", of_tensor<sigmoid>},
      {"Softplus", of_tensor<softplus>},
      {"Relu6", [](C c) { return activation_operation(c, "relu6"); }},
      {"Selu", [](C c) { return activation_operation(c, "selu"); }},
      {"Silu", [](C c) { return activation_operation(c, "silu"); }},
      {"Softsign", [](C c) { return activation_operation(c, "softsign"); }},
      {"HardSigmoid", [](C c) { return activation_operation(c, "hard_sigmoid"); }},
      {"HardSilu", [](C c) { return activation_operation(c, "hard_silu"); }},
      {"LogSigmoid", [](C c) { return activation_operation(c, "log_sigmoid"); }},
      {"Gelu", gelu_operation},
      {"Elu",
       [](C c) -> Tensors { return exponential_linear(c.tensor(), c.settings["alpha"].number()); }},
      {"LeakyRelu",
       [](C c) -> Tensors {
         return leaky_relu(c.tensor(), c.settings["negative_slope"].number());
       }},
      {"Softmax", [](C c) -> Tensors { return softmax_over(c.tensor(), c.axes()); }},
      {"LogSoftmax", [](C c) -> Tensors { return log_softmax(c.tensor(), c.axis()); }},
  };
}

}  // namespace lockstep
