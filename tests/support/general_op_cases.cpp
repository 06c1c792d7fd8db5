#include "ops/lstm.h"
#include "support/op_cases.h"

namespace lockstep {
namespace {

using Given = const TensorList&;

Tensor case_ids(const Shape& shape, int limit) { return constant(random_ids(shape, limit, 3)); }

std::vector<OpCase> function_cases() {
  return {
      {"functions",
       {{2, 5}, {2, 5}},
       [](Given x) -> TensorList {
         const Tensor unit = 0.9 * tanh(x[0]);
         return {tan(unit),
                 asin(unit),
                 acos(unit),
                 atan(x[0]),
                 atan2(x[0], x[1]),
                 sinh(x[0]),
                 cosh(x[0]),
                 asinh(x[0]),
                 acosh(unit + 2),
                 atanh(unit),
                 cbrt(x[0]),
                 exp2(x[0]),
                 log2(unit + 1),
                 log10(unit + 1),
                 ceil(x[0]),
                 trunc(x[0]),
                 hypot(x[0], x[1]),
                 logaddexp(x[0], x[1]),
                 floor_divide(x[0], x[1]),
                 bitcast(case_ids({2}, 9), DType::UInt32)};
       }},
      {"running totals",
       {{2, 5, 4}},
       [](Given x) -> TensorList {
         const Tensor with_zeros = x[0] * case_ids({2, 5, 4}, 3);
         return {cumsum(x[0], 1),    cumprod(with_zeros, 1), prod(with_zeros, {1}),
                 prod(x[0], {0, 2}), variance(x[0], {1}),    logsumexp(x[0], {0, 2}),
                 argmin(x[0])};
       }},
      {"lookups",
       {{2, 4, 6}, {2, 4, 6}},
       [](Given x) -> TensorList {
         TensorList outputs = {take(x[0], case_ids({2, 2}, 4), 1),
                               take_along_axis(x[0], case_ids({2, 3, 6}, 4), 1),
                               segment_sum(x[0], case_ids({2, 4}, 3), 3),
                               max(segment_max(x[0], case_ids({2, 4}, 2), 2), {0}),
                               sort(x[0], 1),
                               top_k(x[0], 2).values,
                               pad(x[0], 1, 2, 5, "reflect")};
         for (const Scatter mode : {Scatter::Replace, Scatter::Add, Scatter::Max, Scatter::Min})
           outputs.push_back(scatter(x[0], case_ids({4}, 4), x[1], mode, 1));
         return outputs;
       }},
      {"blocks",
       {{2, 4, 6}, {2, 2, 3}},
       [](Given x) -> TensorList {
         const Tensor one = ones({}, DType::Int32);
         return {dynamic_slice(x[0], {0, one, -4}, {2, 3, 2}),
                 dynamic_update_slice(x[0], {0, 2, one}, x[1])};
       }},
  };
}

std::vector<OpCase> control_cases() {
  return {
      {"cond and while",
       {{2, 3}, {3}},
       [](Given x) {
         const auto body = [&](Given now) {
           const auto wave = [&] { return TensorList{sin(now[1] * x[1])}; };
           return joined(
               {{now[0] + 1}, cond(now[0] < 2, wave, [&] { return TensorList{now[1] + x[0]}; })});
         };
         return while_loop([](Given now) { return now[0] < 4; }, body,
                           {zeros({}, DType::Int32), x[0]});
       }},
      {"a while of several stretches",
       {{2}, {2}},
       [](Given x) {
         const auto body = [&](Given now) {
           return TensorList{now[0] + 1, now[1] + 0.01 * sin(now[1] * x[1])};
         };
         return while_loop([](Given now) { return now[0] < 131; }, body,
                           {zeros({}, DType::Int32), x[0]});
       }},
      {"calls",
       {{2, 3}, {3}},
       [](Given x) {
         const auto scaled_exp = [&](Given in) {
           const Tensor y = exp(in[0]) * x[1];
           return WithGradient{{y}, [y](Given dy) { return TensorList{dy[0] * y}; }};
         };
         const TensorList y =
             remat([&](Given in) { return custom_gradient(scaled_exp, {sin(in[0])}); }, {x[0]});
         return joined({y, custom_gradient(scaled_exp, {x[0]}), gradients(square(y[0]), x)});
       }},
      {"second order",
       {{2, 3, 4, 2}, {2, 8}, {2, 8}},
       [](Given x) {
         const Tensor pooled = max_pool2d(x[0], 2, {1, "same"});
         const Tensor state = zeros({2, 2}, x[0].dtype());
         return gradients(
             square(lstm(mean(square(pooled), {1}), {x[1], {}, x[2]}, state, state, {})[0]), x);
       }},
      {"even sizes",
       {{2, 4, 4, 2}, {2, 2, 2, 4}},
       [](Given x) -> TensorList {
         const Tensor y = conv2d(x[0], x[1], {1, "same"});
         return {log_softmax(flip(y, 1)), normalize(slice(y, 1, 0, 3), {1}, 1e-3).value,
                 concatenate({pad(y, 1, 1, 1), y}, 1)};
       }},
  };
}

std::vector<OpCase> attention_cases() {
  return {
      {"attention",
       {{2, 3, 4, 2}, {2, 4, 2, 2}, {2, 4, 2, 3}, {4, 1, 4}},
       [](Given x) -> TensorList {
         return {attention(x[0], x[1], x[2], {.causal = true}),
                 attention(x[0], x[1], x[2],
                           {.mask = case_ids({2, 1, 3, 4}, 2),
                            .bias = x[3],
                            .dropout = 0.25,
                            .seed = case_ids({3}, 99)}),
                 attention(x[0], x[1], x[2],
                           {.mask = case_ids({2, 1, 3, 1}, 2), .average_if_blind = true})};
       }},
      {"second order of attention",
       {{2, 3, 1, 2}, {2, 3, 1, 2}},
       [](Given x) { return gradients(square(attention(x[0], x[1], x[0], {.causal = true})), x); }},
  };
}

}  // namespace

std::vector<OpCase> general_op_cases() {
  std::vector<OpCase> cases = function_cases();
  append(cases, attention_cases());
  append(cases, control_cases());
  return cases;
}

}  // namespace lockstep
