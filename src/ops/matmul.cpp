#include "ops/attention.h"
#include "ops/families.h"

namespace lockstep {
namespace {

Types infer_matmul(const Types& inputs, const Attributes& attributes) {
  expect_operands(inputs, 2);
  require(inputs[0].dtype == inputs[1].dtype && inputs[0].dtype != DType::Bool,
          "expected numbers of one dtype, got {} and {}", inputs[0], inputs[1]);
  const auto [transpose_a, transpose_b] = std::get<MatMulSpec>(attributes);
  const Shape& a = inputs[0].shape;
  const Shape& b = inputs[1].shape;
  require(a.rank() >= 2 && a.rank() == b.rank() && a.axes(0, -2) == b.axes(0, -2) &&
              a.dim(transpose_a ? -2 : -1) == b.dim(transpose_b ? -1 : -2),
          "cannot multiply {} by {}", a, b);
  return {{inputs[0].dtype,
           a.axes(0, -2) + Shape{a.dim(transpose_a ? -1 : -2), b.dim(transpose_b ? -2 : -1)}}};
}

Tensor multiply(const Tensor& left, bool transpose_left, const Tensor& right,
                bool transpose_right) {
  return emit(Op::MatMul, {left, right}, MatMulSpec{transpose_left, transpose_right});
}

TensorList matmul_gradient(const Backward& backward) {
  const auto [flip_a, flip_b] = backward.node.get<MatMulSpec>();
  const Tensor& a = backward.inputs[0];
  const Tensor& b = backward.inputs[1];
  const Tensor& dy = backward.dy();
  return {flip_a ? multiply(b, flip_b, dy, true) : multiply(dy, false, b, !flip_b),
          flip_b ? multiply(dy, true, a, flip_a) : multiply(a, !flip_a, dy, false)};
}

AxisRule matmul_axes(const Signature& s) {
  const auto [transpose_a, transpose_b] = s.get<MatMulSpec>();
  const int rows = s.outputs[0].shape.rank() - 2;
  const int columns = rows + 1;
  AxisRule rule = all_axes_but(s, {rows, columns});
  rule.push_back({{transpose_a ? columns : rows, kNoAxis}, {rows}});
  rule.push_back({{kNoAxis, transpose_b ? rows : columns}, {columns}});
  rule.push_back({{transpose_a ? rows : columns, transpose_b ? columns : rows}, {kNoAxis}});
  return rule;
}

}  // namespace

std::vector<OpRules> matmul_rules() {
  return {{Op::MatMul, "matmul", infer_matmul, matmul_axes, matmul_gradient}};
}

DType product_dtype(const TensorList& factors) {
  DType dtype = DType::Bool;
  for (const Tensor& factor : factors) dtype = promote(dtype, factor.dtype());
  return is_float(dtype) ? dtype : accumulator_of(dtype);
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  require(a.rank() >= 1 && b.rank() >= 1 && a.dim(-1) == b.dim(b.rank() == 1 ? 0 : -2),
          "matmul: cannot multiply {} by {}", a.shape(), b.shape());
  if (b.rank() == 1) return squeeze(matmul(a, expand_dims(b, 1)), -1);
  if (a.rank() == 1) return squeeze(matmul(expand_dims(a, 0), b), -2);
  const Tensor left = cast(a, product_dtype({a, b}));
  const Tensor right = cast(b, product_dtype({a, b}));
  if (b.rank() == 2) {
    return reshape(
        multiply(reshape(left, {a.shape().axes(0, -1).elements(), a.dim(-1)}), false, right, false),
        a.shape().with(-1, b.dim(1)));
  }
  const Shape batch = broadcast_shapes(a.shape().axes(0, -2), b.shape().axes(0, -2));
  return with_attention_found(
      multiply(broadcast_to(left, batch + Shape{a.dim(-2), a.dim(-1)}), false,
               broadcast_to(right, batch + Shape{b.dim(-2), b.dim(-1)}), false));
}

}  // namespace lockstep
