// op_values DEVICE INPUTS.npz OUTPUTS.npz: the results of many ops, for tests/ops/test_ops.py.
#include <iostream>

#include "core/fail.h"
#include "lockstep/lockstep.h"

namespace {

using namespace lockstep;

Logs functions(const Tensors& in) {
  const Tensor& x = in.at("wide");
  const Tensor& y = in.at("other");
  const Tensor& unit = in.at("unit");
  return {{"tan", tan(unit)},
          {"arcsin", asin(unit)},
          {"arccos", acos(unit)},
          {"arctan", atan(x)},
          {"arctanh", atanh(unit)},
          {"sinh", sinh(unit)},
          {"cosh", cosh(unit)},
          {"arcsinh", asinh(x)},
          {"arccosh", acosh(x)},
          {"cbrt", cbrt(x)},
          {"exp2", exp2(unit)},
          {"log2", log2(x)},
          {"log10", log10(x)},
          {"ceil", ceil(x)},
          {"trunc", trunc(x)},
          {"isnan", is_nan(x)},
          {"isinf", is_inf(x)},
          {"arctan2", atan2(x, y)},
          {"hypot", hypot(x, y)},
          {"logaddexp", logaddexp(x, y)},
          {"floor_divide", floor_divide(unit, 0.1)}};
}

Logs integers(const Tensors& in) {
  Logs logs;
  for (const std::string dtype :
       {"int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"}) {
    const Tensor& a = in.at(dtype);
    const Tensor b = flip(a, 0);
    const Tensor bits = mod(b, 70);
    logs.merge({{"add", a + b},
                {"subtract", a - b},
                {"multiply", a * b},
                {"floor_divide", floor_divide(a, b)},
                {"mod", mod(a, b)},
                {"less", a < b},
                {"maximum", maximum(a, b)},
                {"bitwise_xor", bitwise_xor(a, b)},
                {"left_shift", left_shift(a, bits)},
                {"right_shift", right_shift(a, bits)},
                {"invert", bitwise_not(a)},
                {"negative", -a},
                {"abs", abs(a)},
                {"sign", sign(a)},
                {"min", min(a)},
                {"argmin", argmin(a)},
                {"sort", sort(a)}},
               dtype + " ");
  }
  return logs;
}

Logs arrays(const Tensors& in) {
  const Tensor& x = in.at("x");
  const Tensor& ids = in.at("ids");
  const Tensor square_part = slice(slice(x, 1, 0, 3), 2, 0, 3);
  Logs logs{{"take", take(x, ids, 1)},
            {"take_along_axis", take_along_axis(x, ids, 1)},
            {"gather_nd", gather_nd(x, mod(slice(ids, 2, 0, 2), 3))},
            {"scatter_along_axis", scatter_along_axis(x, ids, x * 2, Scatter::Replace, 1)},
            {"scatter add", scatter(x, ids, 1.5, Scatter::Add, 1)},
            {"scatter min", scatter(x, ids, take(-x, ids, 1), Scatter::Min, 1)},
            {"scatter_nd", scatter_nd(x, mod(slice(ids, 2, 0, 2), 3), 0.5, Scatter::Max)},
            {"segment_sum", segment_sum(x, mod(ids, 4), 5)},
            {"segment_max", segment_max(x, mod(ids, 4), 5)},
            {"block", dynamic_update_slice(x, {1, 0, -2}, dynamic_slice(x, {0, 1, 2}, {2, 3, 2}))},
            {"argsort", argsort(x, 1)},
            {"top_k", top_k(x, 2).values},
            {"cumsum", cumsum(x, 1)},
            {"cumprod", cumprod(x, 2)},
            {"prod", prod(x, {0, 2})},
            {"variance", variance(x, {1})},
            {"logsumexp", logsumexp(x, {0, 1})},
            {"einsum abc,abd,ade->ce",
             einsum("abc,abd,ade->ce", {square_part, square_part, square_part})},
            {"einsum aab", einsum("aab", {square_part})},
            {"einsum aba,cb", einsum("aba,cb", {square_part, sum(square_part, {0})})},
            {"einsum ...b,...b", einsum("...b,...b", x, slice(x, 1, 0, 1))}};
  for (const std::string mode : {"reflect", "symmetric", "edge", "wrap"})
    logs.set("pad " + mode, pad(x, 1, 9, 2, mode));
  return logs;
}

Logs windows(const Tensors& in) {
  Logs logs;
  for (int rank = 1; rank <= 3; ++rank) {
    const Tensor& x = in.at(text("images{}", rank));
    const Tensor& kernel = in.at(text("kernel{}", rank));
    for (const std::string padding : {"valid", "same"}) {
      const SlidingOptions strided{Shape{2, 1, 3}.axes(0, rank), padding};
      logs.merge({{"conv", conv(x, kernel, strided)},
                  {"dilated", conv(x, kernel, {{}, padding, {2}})},
                  {"grouped", conv(concatenate({x, -2 * x}, -1), kernel, strided)},
                  {"conv_transpose", conv_transpose(x, kernel, strided)},
                  {"max_pool", max_pool(x, {3}, strided)},
                  {"average_pool", average_pool(x, {3}, strided)}},
                 text("{} {} ", rank, padding));
    }
  }
  const Tensor& images = in.at("images2");
  for (const std::string how : {"nearest", "bilinear", "bicubic", "lanczos3", "lanczos5"}) {
    for (const bool antialias : {false, true})
      logs.set(text("resize {} {}", how, antialias),
               resize_images(images, {3, 13}, {how, antialias}));
  }
  for (const std::string how : {"nearest", "bilinear"}) {
    for (const std::string fill : {"constant", "nearest", "wrap", "reflect", "mirror"})
      logs.set(text("sample {} {}", how, fill),
               sample_images(images, in.at("rows"), in.at("columns"), {how, fill, 0.5}));
  }
  return logs;
}

}  // namespace

int main(int count, char** arguments) try {
  require(count == 4, "usage: op_values DEVICE INPUTS.npz OUTPUTS.npz");
  const auto all = [](const Batch& batch) {
    Logs logs;
    for (const auto family : {functions, integers, arrays, windows}) logs.merge(family(batch.x));
    return logs;
  };
  const Logs logs = Strategy::on(arguments[1])
                        .compile(all, {.keep_dtypes = true})(Element{load_npz(arguments[2])});
  Arrays results;
  for (const std::string& name : logs.names()) results.add(name, logs.array(name));
  save_npz(arguments[3], results);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
