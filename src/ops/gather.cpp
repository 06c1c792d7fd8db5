#include "ops/families.h"

namespace lockstep {
namespace {

Types infer_gather(const Types& inputs, const Attributes& /*attributes*/) {
  expect_operands(inputs, 2);
  const Type& table = inputs[0];
  require(!table.shape.empty() && inputs[1].dtype == DType::Int32,
          "expected a table and int32 indices, got {} and {}", table, inputs[1]);
  return {{table.dtype, inputs[1].shape + table.shape.axes(1, table.shape.rank())}};
}

Types infer_scatter_add(const Types& inputs, const Attributes& attributes) {
  expect_operands(inputs, 2);
  expect_floats({inputs[0]});
  const Type table{inputs[0].dtype, std::get<Shape>(attributes)};
  expect_type(inputs[0], infer_gather({table, inputs[1]}, {}).front());
  return {table};
}

}  // namespace

std::vector<OpRules> gather_rules() {
  return {
      {Op::Gather, "gather", infer_gather,
       [](const Backward& b) -> TensorList {
         return {emit(Op::ScatterAdd, {b.dy(), b.inputs[1]}, b.x().shape())};
       }},
      {Op::ScatterAdd, "scatter_add", infer_scatter_add,
       [](const Backward& b) -> TensorList { return {take(b.dy(), b.inputs[1])}; }},
  };
}

Tensor take(const Tensor& table, const Tensor& indices) {
  return emit(Op::Gather, {table, cast(indices, DType::Int32)});
}

}  // namespace lockstep
