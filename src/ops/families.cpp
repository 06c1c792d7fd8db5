#include "ops/families.h"

#include <numeric>

#include "graph/autodiff.h"

namespace lockstep {

const OpRules& rules_of(Op op) {
  static const std::vector<OpRules> table = [] {
    std::vector<OpRules> all;
    for (const auto family :
         {source_rules, unary_rules, binary_rules, movement_rules, gather_rules, block_rules,
          sort_rules, reduction_rules, matmul_rules, convolution_rules, pooling_rules, loop_rules,
          call_rules, normalization_rules, random_rules, lstm_rules, lstm_layer_rules,
          attention_rules, collective_rules}) {
      append(all, family());
    }
    std::ranges::sort(all, {}, &OpRules::op);
    for (int i = 0; i < static_cast<int>(Op::Count); ++i) {
      require(i < count_of(all) && all[i].op == static_cast<Op>(i) && all[i].infer != nullptr &&
                  all[i].axes != nullptr,
              "op number {} needs one shape rule and one axis rule", i);
    }
    return all;
  }();
  return table[static_cast<size_t>(op)];
}

AxisRule no_axes(const Signature& /*signature*/) { return {}; }

AxisRule all_axes(const Signature& signature) { return all_axes_but(signature, {}); }

AxisRule all_axes_but(const Signature& signature, const Axes& excepted) {
  AxisRule rule;
  for (int axis = 0; axis < signature.outputs[0].shape.rank(); ++axis) {
    if (contains(excepted, axis)) continue;
    rule.push_back({Axes(signature.inputs.size(), axis), Axes(signature.outputs.size(), axis)});
  }
  return rule;
}

SharedAxis batch_axis(const Signature& signature, const std::vector<int>& weights) {
  SharedAxis batch{Axes(signature.inputs.size(), 0), Axes(signature.outputs.size(), 0)};
  for (const int operand : weights) batch.inputs[operand] = kNoAxis;
  return batch;
}

void expect_operands(const Types& inputs, int count) {
  require(count_of(inputs) == count, "expected {} operands, got {}", count, inputs.size());
}

const Type& expect_alike(const Types& inputs, int count) {
  expect_operands(inputs, count);
  for (const Type& type : inputs) expect_type(type, inputs[0]);
  return inputs[0];
}

void expect_floats(const Types& inputs) {
  for (const Type& type : inputs) {
    require(is_float(type.dtype), "expected floats, got {}", type);
    require(type.dtype == inputs[0].dtype, "operands {} and {} differ in dtype", inputs[0], type);
  }
}

void expect_type(const Type& actual, const Type& expected) {
  require(actual == expected, "expected an operand of {}, got {}", expected, actual);
}

Tensor as_float(const Tensor& x) { return is_float(x.dtype()) ? x : cast(x, DType::Float32); }

Tensor rounded_once(const Tensor& x, const std::function<Tensor(const Tensor&)>& function) {
  const Tensor floats = as_float(x);
  return cast(function(cast(floats, accumulator_of(floats.dtype()))), floats.dtype());
}

Tensor reverse_order(const Tensor& x) { return is_float(x.dtype()) ? -x : bitwise_not(x); }

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape shape = a.rank() >= b.rank() ? a : b;
  for (int axis = -std::min(a.rank(), b.rank()); axis < 0; ++axis) {
    const int64_t x = a.dim(axis);
    const int64_t y = b.dim(axis);
    require(x == y || x == 1 || y == 1, "shapes {} and {} do not broadcast together", a, b);
    shape[shape.rank() + axis] = x == 1 ? y : x;
  }
  return shape;
}

Axes normalize_axes(const Axes& axes, int rank) {
  Axes sorted = axes;
  if (axes.empty()) {
    sorted.resize(rank);
    std::iota(sorted.begin(), sorted.end(), 0);
  }
  for (int& axis : sorted) axis = normalize_axis(axis, rank);
  std::sort(sorted.begin(), sorted.end());
  require(std::adjacent_find(sorted.begin(), sorted.end()) == sorted.end(),
          "an axis is repeated in [{}]", join(axes));
  return sorted;
}

Tensor or_zeros(const Tensor& tensor, const Tensor& like) {
  return tensor.defined() ? tensor : zeros_like(like);
}

TensorList or_zeros(TensorList tensors, const TensorList& like) {
  for (size_t i = 0; i < tensors.size(); ++i) tensors[i] = or_zeros(tensors[i], like[i]);
  return tensors;
}

TensorList gradients(const Tensor& y, const TensorList& xs) {
  require(is_float(y.dtype()), "only floats have gradients; got {}", y.dtype());
  return or_zeros(backpropagate({y}, {ones_like(y)}, xs), xs);
}

}  // namespace lockstep
