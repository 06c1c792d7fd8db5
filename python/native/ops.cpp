// The ops of lockstep._ops, under their C++ names.
#include "bindings.h"
#include "casters.h"
#include "ops/families.h"
#include "ops/lstm.h"
#include "ops/random.h"

namespace lockstep::python {
namespace {

using In = const Tensor&;
using Text = const std::string&;

void bind_elementwise(nb::module_& module) {
  using Unary = std::pair<const char*, Tensor (*)(In)>;
  for (const auto& [name, function] : std::initializer_list<Unary>{
           {"negative", operator-}, {"abs", abs}, {"sign", sign}, {"square", square}, {"sqrt", sqrt},
           {"rsqrt", rsqrt}, {"cbrt", cbrt}, {"exp", exp}, {"exp2", exp2}, {"expm1", expm1}, {"log", log},
           {"log2", log2}, {"log10", log10}, {"log1p", log1p}, {"sin", sin}, {"cos", cos}, {"tan", tan},
           {"asin", asin}, {"acos", acos}, {"atan", atan}, {"sinh", sinh}, {"cosh", cosh}, {"tanh", tanh},
           {"asinh", asinh}, {"acosh", acosh}, {"atanh", atanh}, {"erf", erf}, {"floor", floor},
           {"ceil", ceil}, {"trunc", trunc}, {"round", round}, {"logical_not", logical_not},
           {"is_finite", is_finite}, {"is_nan", is_nan}, {"is_inf", is_inf}, {"bitwise_not", bitwise_not},
           {"relu", relu}, {"sigmoid", sigmoid}, {"softplus", softplus}, {"stop_gradient", stop_gradient},
           {"uniform_from_bits", uniform_from_words}, {"gumbel_from_bits", gumbel_from_words}}) {
    module.def(name, function);
  }
  using Binary = std::pair<const char*, Tensor (*)(const Operand&, const Operand&)>;
  for (const Binary& entry : std::initializer_list<Binary>{
           {"add", operator+}, {"subtract", operator-}, {"multiply", operator*}, {"divide", operator/},
           {"divide_no_nan", divide_no_nan}, {"floor_divide", floor_divide}, {"mod", mod}, {"pow", pow},
           {"maximum", maximum}, {"minimum", minimum}, {"hypot", hypot}, {"logaddexp", logaddexp},
           {"atan2", atan2}, {"equal", equal}, {"not_equal", not_equal}, {"less", operator<},
           {"less_equal", operator<=}, {"greater", (operator>)}, {"greater_equal", operator>=},
           {"bitwise_and", bitwise_and}, {"bitwise_or", bitwise_or}, {"bitwise_xor", bitwise_xor},
           {"left_shift", left_shift}, {"right_shift", right_shift}}) {
    module.def(entry.first, [function = entry.second](const Either& a, const Either& b) {
      return function(a, b);
    });
  }
  module.def("logical_and", logical_and)
      .def("logical_or", logical_or)
      .def("logical_xor", logical_xor);
  module.def("cast", lockstep::cast).def("bitcast", bitcast);
  module.def("gelu", [](In x) { return emit(Op::Gelu, {as_float(x)}); });
  module.def("where",
             [](In condition, const Either& a, const Either& b) { return where(condition, a, b); });
}

void bind_arrays(nb::module_& module) {
  using Reduction = std::pair<const char*, Tensor (*)(In, const Axes&, bool)>;
  for (const auto& [name, function] : std::initializer_list<Reduction>{{"sum", sum},
                                                                       {"prod", prod},
                                                                       {"mean", mean},
                                                                       {"variance", variance},
                                                                       {"logsumexp", logsumexp},
                                                                       {"max", max},
                                                                       {"min", min},
                                                                       {"any", any},
                                                                       {"all", all}}) {
    module.def(name, function);
  }
  using AlongAxis = std::pair<const char*, Tensor (*)(In, int)>;
  for (const auto& [name, function] :
       std::initializer_list<AlongAxis>{{"argmax", argmax},
                                        {"argmin", argmin},
                                        {"cumsum", cumsum},
                                        {"cumprod", cumprod},
                                        {"expand_dims", expand_dims},
                                        {"squeeze", squeeze},
                                        {"flip", flip},
                                        {"softmax", softmax},
                                        {"log_softmax", log_softmax}}) {
    module.def(name, function);
  }
  module.def("full", [](const Shape& shape, const Either& value, DType dtype) {
    return conform(value, dtype, shape);
  });
  module.def("arange", arange)
      .def("one_hot", one_hot)
      .def("reshape", reshape)
      .def("broadcast_to", broadcast_to);
  module.def("transpose", transpose)
      .def("moveaxis", moveaxis)
      .def("slice", lockstep::slice)
      .def("stack", stack);
  module.def("concatenate",
             [](const TensorList& parts, int axis) { return concatenate(parts, axis); });
  module.def("pad", [](In x, int axis, int64_t before, int64_t after, Text mode) {
    return mode == "zeros" ? pad(x, axis, before, after) : pad(x, axis, before, after, mode);
  });
  module.def("matmul", matmul);
  module.def("einsum",
             [](Text equation, const TensorList& operands) { return einsum(equation, operands); });
}

Scatter scatter_mode(Text name) {
  constexpr std::array<std::string_view, 4> kModes = {"replace", "add", "max", "min"};
  require(contains(kModes, name), "a scatter's mode is one of {}, got \"{}\"", join(kModes), name);
  return static_cast<Scatter>(std::ranges::find(kModes, name) - kModes.begin());
}

void bind_indexing(nb::module_& module) {
  using Starts = const std::vector<Either>&;
  module.def("take", take).def("take_along_axis", take_along_axis).def("gather_nd", gather_nd);
  module.def("gather", gather).def("segment_sum", segment_sum).def("segment_max", segment_max);
  module.def("scatter", [](In x, In indices, const Either& updates, Text mode, int axis) {
    return scatter(x, indices, updates, scatter_mode(mode), axis);
  });
  module.def("scatter_along_axis",
             [](In x, In indices, const Either& updates, Text mode, int axis) {
               return scatter_along_axis(x, indices, updates, scatter_mode(mode), axis);
             });
  module.def("scatter_nd", [](In x, In indices, const Either& updates, Text mode) {
    return scatter_nd(x, indices, updates, scatter_mode(mode));
  });
  module.def("dynamic_slice", [](In x, Starts starts, const Shape& shape) {
    return dynamic_slice(x, {starts.begin(), starts.end()}, shape);
  });
  module.def("dynamic_update_slice", [](In x, Starts starts, In update) {
    return dynamic_update_slice(x, {starts.begin(), starts.end()}, update);
  });
  module.def("sort", lockstep::sort).def("argsort", argsort);
  module.def("top_k", [](In x, int64_t k) {
    const TopK best = top_k(x, k);
    return std::pair(best.values, best.indices);
  });
}

void bind_neural(nb::module_& module) {
  using Sizes = const Shape&;
  using Maybe = const std::optional<Tensor>&;
  module.def("normalize", [](In x, const Axes& axes, double epsilon) {
    const Normalized result = normalize(x, axes, epsilon);
    return std::tuple(result.value, result.mean, result.variance);
  });
  module.def("conv", [](In x, In kernel, Sizes strides, Text padding, Sizes dilation) {
    return conv(x, kernel, {strides, padding, dilation});
  });
  module.def("conv_transpose",
             [](In x, In kernel, Sizes strides, Text padding, Sizes dilation, Sizes size) {
               return conv_transpose(x, kernel, {strides, padding, dilation}, size);
             });
  module.def("max_pool", [](In x, Sizes size, Sizes strides, Text padding) {
    return max_pool(x, size, {strides, padding});
  });
  module.def("average_pool", [](In x, Sizes size, Sizes strides, Text padding) {
    return average_pool(x, size, {strides, padding});
  });
  module.def("resize_images",
             [](In x, int64_t height, int64_t width, Text interpolation, bool antialias) {
               return resize_images(x, {height, width}, {interpolation, antialias});
             });
  module.def("sample_images",
             [](In x, In rows, In columns, Text interpolation, Text fill_mode, double fill) {
               return sample_images(x, rows, columns, {interpolation, fill_mode, fill});
             });
  const auto run_lstm = [](In x, In kernel, In recurrent, Maybe bias, In h, In c, Maybe mask) {
    return lstm(x, {kernel, bias.value_or(Tensor()), recurrent}, h, c, mask.value_or(Tensor()));
  };
  module.def("lstm", run_lstm, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg(), nb::arg().none());
  const auto attend = [](In query, In key, In value, Maybe mask, Maybe bias, bool causal,
                         double scale) {
    return attention(query, key, value,
                     {.mask = mask.value_or(Tensor()),
                      .bias = bias.value_or(Tensor()),
                      .causal = causal,
                      .scale = scale,
                      .average_if_blind = true});
  };
  module.def("attention", attend, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg().none(), nb::arg(), nb::arg());
  module.def("random_bits", random_words);
}

}  // namespace

void bind_ops(nb::module_& module) {
  bind_elementwise(module);
  bind_arrays(module);
  bind_indexing(module);
  bind_neural(module);
}

}  // namespace lockstep::python
