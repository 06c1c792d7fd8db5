#include "ops/families.h"

// Only passes and back ends emit these, after differentiation.
namespace lockstep {
namespace {

Types infer_replica_id(const Types& inputs, const Attributes& /*attributes*/) {
  expect_operands(inputs, 0);
  return {{DType::Int32, {}}};
}

Types infer_all_reduce(const Types& inputs, const Attributes& /*attributes*/) {
  for (const Type& type : inputs)
    require(type.dtype == inputs[0].dtype, "operands {} and {} differ in dtype", inputs[0], type);
  return inputs;
}

void expect_equal_parts(const Shape& whole, const Shape& part) {
  require(!whole.empty() && !part.empty() && whole.with(0, part[0]) == part && part[0] > 0 &&
              whole[0] % part[0] == 0,
          "{} is no part of {}", part, whole);
}

Types infer_all_gather(const Types& inputs, const Attributes& attributes) {
  require(inputs.size() == 1 || inputs.size() == 2, "expected 1 or 2 operands, got {}",
          inputs.size());
  expect_equal_parts(std::get<Shape>(attributes), inputs[0].shape);
  return {{inputs[0].dtype, std::get<Shape>(attributes)}};
}

Types infer_reduce_scatter(const Types& inputs, const Attributes& attributes) {
  expect_operands(inputs, 1);
  expect_equal_parts(inputs[0].shape, std::get<Shape>(attributes));
  return {{inputs[0].dtype, std::get<Shape>(attributes)}};
}

}  // namespace

std::vector<OpRules> collective_rules() {
  using Own = std::shared_ptr<const PrivateOp>;
  return {{Op::ReplicaId, "replica_id", infer_replica_id, no_axes},
          {Op::AllReduce, "all_reduce", infer_all_reduce, no_axes},
          {Op::AllGather, "all_gather", infer_all_gather, no_axes},
          {Op::ReduceScatter, "reduce_scatter", infer_reduce_scatter, no_axes},
          {Op::Private, "private",
           [](const Types& in, const Attributes& a) { return std::get<Own>(a)->infer(in); },
           [](const Signature& s) { return s.get<Own>()->axes(s); }}};
}

}  // namespace lockstep
