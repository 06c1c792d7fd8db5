#include "support/op_cases.h"

#include "ops/lstm.h"
#include "ops/random.h"

namespace lockstep {
namespace {

using In = const TensorList&;

std::vector<OpCase> elementwise_cases() {
  const auto unary = [](const char* name, Tensor (*function)(const Tensor&)) {
    return OpCase{name, {{3, 7}}, [=](In x) -> TensorList { return {function(x[0])}; }};
  };
  const auto positive = [](const char* name, Tensor (*function)(const Tensor&)) {
    return OpCase{name, {{3, 7}}, [=](In x) -> TensorList { return {function(abs(x[0]) + 0.1)}; }};
  };
  return {
      unary("abs", abs),
      unary("sign", sign),
      unary("exp", exp),
      unary("expm1", expm1),
      unary("sin", sin),
      unary("cos", cos),
      unary("tanh", tanh),
      unary("erf", erf),
      unary("gelu", [](const Tensor& x) { return emit(Op::Gelu, {x * 2}); }),
      unary("gelu_slope", [](const Tensor& x) { return emit(Op::GeluSlope, {x * 2}); }),
      unary("floor", floor),
      unary("round", round),
      unary("relu", relu),
      unary("sigmoid", sigmoid),
      unary("softplus", softplus),
      positive("log", log),
      positive("log1p", log1p),
      positive("sqrt", sqrt),
      positive("rsqrt", rsqrt),
      {"arithmetic",
       {{3, 1, 5}, {4, 1}},
       [](In x) -> TensorList {
         return {x[0] + x[1], x[0] - x[1], x[0] * x[1], x[0] / x[1], -x[0]};
       }},
      {"pow_mod",
       {{3, 5}, {5}},
       [](In x) -> TensorList {
         return {pow(abs(x[0]), x[1]), pow(x[0], 3), mod(x[0] * 3, x[1])};
       }},
      {"extremes",
       {{3, 5}, {3, 1}},
       [](In x) -> TensorList {
         return {maximum(x[0], x[1]), minimum(x[0], x[1]), clip(x[0], -0.5, 0.6),
                 divide_no_nan(x[0], relu(x[1]))};
       }},
      {"logic",
       {{4, 5}, {4, 5}},
       [](In x) -> TensorList {
         const Tensor chosen = logical_or(logical_and(x[0] < x[1], x[0] >= 0),
                                          logical_not(not_equal(sign(x[0]), sign(x[1]))));
         return {where(chosen, x[0], x[1] * 2), chosen, is_finite(x[0]), any(chosen, {1}),
                 all(chosen, {0})};
       }},
      {"integers",
       {{4, 5}},
       [](In x) -> TensorList {
         const Tensor n = cast(x[0] * 7, DType::Int32);
         return {x[0] * n,
                 mod(n, 3),
                 abs(n) * n - 2,
                 maximum(n, 1),
                 minimum(-n, 1),
                 sign(n),
                 sum(n, {0}),
                 max(n, {1}),
                 n <= 2,
                 cast(n, DType::Bool),
                 x[0] + stop_gradient(floor(x[0]))};
       }},
      {"random",
       {{5, 9}},
       [](In x) -> TensorList {
         const Tensor words = random_words({5, 9}, full({}, -3, DType::Int32),
                                           full({}, 11, DType::Int32), full({}, 2, DType::Int32));
         return {x[0] * uniform_from_words(words), mod(words, 1000)};
       }},
  };
}

std::vector<OpCase> shape_cases() {
  return {
      {"reductions",
       {{3, 4, 5}},
       [](In x) -> TensorList {
         return {sum(x[0]),      sum(x[0], {1}), mean(x[0], {0, 2}, true),
                 max(x[0], {2}), max(x[0], {0}), min(x[0], {1}),
                 max(x[0]),      argmax(x[0], 1)};
       }},
      {"movement",
       {{3, 4, 5}, {3, 2, 5}},
       [](In x) -> TensorList {
         return {transpose(x[0], {2, 0, 1}),
                 flip(x[0], 1),
                 slice(x[0], 2, 1, 5, 2),
                 pad(x[0], 1, 1, 2),
                 concatenate({x[0], x[1]}, 1),
                 stack({x[1], x[1]}, 2),
                 broadcast_to(expand_dims(x[1], 1), {3, 4, 2, 5}),
                 reshape(x[0], {-1, 6})};
       }},
      {"take",
       {{6, 3}},
       [](In x) -> TensorList {
         const Tensor ids = constant(Array(std::vector<int>{5, 0, 0, 2, 3, -1}, {2, 3}));
         return {take(x[0], ids), matmul(one_hot(ids, 6, x[0].dtype()), x[0])};
       }},
      {"matmul",
       {{2, 3, 4}, {4, 5}, {1, 4, 2}, {4}},
       [](In x) -> TensorList {
         return {matmul(x[0], x[1]), matmul(x[0], x[2]), matmul(x[0], x[3]), matmul(x[3], x[1])};
       }},
      {"einsum",
       {{2, 3, 4}, {2, 5, 4}, {4, 3}},
       [](In x) -> TensorList {
         return {einsum("bqd,bkd->bkq", x[0], x[1]),        einsum("...d,de->...e", x[0], x[2]),
                 einsum("bqd,dq->b", x[0], x[2]),           einsum("de,fe->df", x[2], x[2]),
                 einsum("de,df->ef", x[2], x[2]),           einsum("abc,de->ae", x[0], x[2]),
                 einsum("de,fd->ef", x[2], transpose(x[2]))};
       }},
  };
}

std::vector<OpCase> network_cases() {
  return {
      {"long softmax", {{4, 2, 50}}, [](In x) -> TensorList { return {softmax(x[0])}; }},
      {"softmax",
       {{3, 4, 5}},
       [](In x) -> TensorList {
         return {softmax(x[0]), softmax(x[0], 1), log_softmax(x[0])};
       }},
      {"normalize",
       {{4, 3, 5}},
       [](In x) -> TensorList {
         const Normalized by_batch = normalize(x[0], {0, 1}, 1e-3);
         return {by_batch.value, by_batch.mean, by_batch.variance,
                 normalize(x[0], {-1}, 1e-3).value};
       }},
      {"conv",
       {{2, 5, 6, 2}, {3, 2, 2, 3}},
       [](In x) -> TensorList {
         return {conv2d(x[0], x[1]), conv2d(x[0], x[1], {{2, 3}, "same"}),
                 conv2d(x[0], x[1], {1, "same", {2, 3}}), conv2d(x[0], x[1], {{3, 3}, "valid"})};
       }},
      {"grouped_conv",
       {{2, 4, 5, 4}, {2, 3, 2, 6}},
       [](In x) -> TensorList {
         return {conv2d(x[0], x[1], {{2, 1}, "same"}), conv2d(x[0], x[1], {3, "valid"})};
       }},
      {"conv_transpose",
       {{2, 2, 3, 3}, {3, 3, 2, 3}},
       [](In x) -> TensorList {
         return {conv2d_transpose(x[0], x[1], {4, 6}, {2, "same"})};
       }},
      {"conv_second_order",
       {{1, 4, 4, 2}, {2, 2, 2, 2}},
       [](In x) { return gradients(square(conv2d(x[0], x[1])), x); }},
      {"pooling",
       {{2, 5, 6, 3}},
       [](In x) -> TensorList {
         return {max_pool2d(x[0], 2, {2}), max_pool2d(relu(x[0]), 3, {2, "same"}),
                 average_pool2d(x[0], {2, 3}, {2, "same"}), average_pool2d(x[0], 2, {1})};
       }},
      {"scan",
       {{2, 3}, {4, 2, 3}, {3, 3}},
       [](In x) {
         const auto body = [&](In carry, In items) {
           const Tensor next = tanh(matmul(carry[0], x[2]) + items[0]);
           return ScanResult{{next, carry[0], carry[2] + 1}, {next * carry[1] * carry[2], x[2]}};
         };
         const TensorList start = {x[0], x[0], zeros({}, DType::Int32)};
         const ScanResult forward = scan(body, start, {x[1]});
         return joined({forward.carry, forward.outputs, scan(body, start, {x[1]}, true).outputs});
       }},
      {"nested_scan",
       {{3, 2, 2}, {2}},
       [](In x) {
         const auto inner = [&](In carry, In items) {
           return ScanResult{{sin(carry[0] * x[1] + items[0])}, {}};
         };
         return scan([&](In carry, In items) { return scan(inner, carry, items); }, {x[1]}, {x[0]})
             .carry;
       }},
      {"lstm",
       {{3, 4, 3}, {2, 8}, {3, 2}, {3, 2}, {3, 8}, {8}},
       [](In x) {
         const Tensor mask = constant(random_ids({3, 4}, 3, 1)) > 0;
         return joined({lstm(x[0], {x[4], x[5], x[1]}, x[2], x[3], mask),
                        {lstm(x[0], {x[4], {}, x[1]}, x[3], x[2], {})[1]}});
       }},
  };
}

/// One more op on the values so far. Every choice keeps values near 1.
Tensor random_step(Chooser& choose, const TensorList& values) {
  const Tensor x = values[std::max(choose.between(0, count_of(values) - 1),
                                   choose.between(0, count_of(values) - 1))];
  const int axis = choose.between(0, x.rank() - 1);
  Axes axes = {axis};
  if (axis + 1 < x.rank() && choose.flip()) axes.push_back(axis + 1);
  TensorList alike = values;
  std::erase_if(alike, [&](const Tensor& other) { return other.shape() != x.shape(); });
  const Tensor other = choose.among(alike);
  switch (choose.between(0, 13)) {
    case 0: return tanh(x);
    case 1: return x * sigmoid(other);
    case 2: return x + other;
    case 3: return x - mean(other, axes, true);
    case 4: return x * constant(choose.normal(Shape(x.rank(), 1).with(axis, x.dim(axis))));
    case 5: return softmax(x, axis) + other;
    case 6: return mean(x, axes, true);
    case 7: return moveaxis(x, axis, choose.between(0, x.rank() - 1));
    case 8: return reshape(x, choose.flip() ? Shape{-1, x.dim(-1)} : Shape{x.dim(0), -1});
    case 9:
      return slice(concatenate({x, flip(other, axis)}, axis), axis, choose.between(0, 1),
                   2 * x.dim(axis), 2);
    case 10: return x / (1 + mean(square(other), axes, true));
    case 11: return x + mean(x * other);
    case 12: return x - log(mean(exp(tanh(x)), {-1}, true)) * mean(other, {0}, true);
    default: {
      const int64_t width = choose.between(1, 40);
      return tanh(matmul(x, constant(choose.normal({x.dim(-1), width})) / x.dim(-1)) +
                  constant(choose.normal({width})));
    }
  }
}

}  // namespace

std::vector<Array> OpCase::arguments(DType dtype) const {
  std::vector<Array> arrays;
  for (const Shape& shape : shapes) {
    std::vector<double> values = random_normal(shape, std::ssize(arrays) + 1).to_vector<double>();
    for (double& value : values) value += std::copysign(0.05, value);
    arrays.push_back(Array(values, shape).astype(dtype));
  }
  return arrays;
}

Tensor OpCase::scalar(const TensorList& inputs) const {
  Tensor total = zeros({}, inputs[0].dtype());
  int64_t seed = 100;
  for (const Tensor& output : function(inputs)) {
    if (is_float(output.dtype()))
      total = total + sum(output * constant(random_normal(output.shape(), ++seed)));
  }
  return total;
}

TensorList OpCase::with_gradients(const TensorList& inputs) const {
  return joined({function(inputs), gradients(scalar(inputs), inputs)});
}

const std::vector<OpCase>& op_cases() {
  static const std::vector<OpCase> cases = [] {
    std::vector<OpCase> all = elementwise_cases();
    append(all, shape_cases());
    append(all, network_cases());
    append(all, general_op_cases());
    return all;
  }();
  return cases;
}

RandomGraph::RandomGraph(int seed) {
  Chooser choose(seed);
  Shape shape;
  const int largest = seed % 4 == 0 ? 30 : 9;
  for (int axis = choose.between(2, 3); axis > 0; --axis)
    shape.push_back(choose.between(seed % 4 == 0 ? 17 : 1, largest));
  // Equal sizes let a kernel that mixes up rows and columns go unnoticed by shape checks.
  if (seed % 3 == 0) shape.back() = shape.front();
  arguments = {choose.normal(shape), choose.normal(shape)};
  function = [seed](const TensorList& inputs) {
    Chooser steps(seed);
    TensorList values = inputs;
    for (int count = steps.between(3, 12); count > 0; --count)
      values.push_back(random_step(steps, values));
    const Tensor middle = steps.among(values);
    return joined({{values.back(), middle},
                   gradients(sum(square(values.back())) + sum(sin(middle)), inputs)});
  };
}

}  // namespace lockstep
