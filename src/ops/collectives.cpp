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

}  // namespace

std::vector<OpRules> collective_rules() {
  using Own = std::shared_ptr<const PrivateOp>;
  return {{Op::ReplicaId, "replica_id", infer_replica_id, no_axes},
          {Op::AllReduce, "all_reduce", infer_all_reduce, no_axes},
          {Op::Private, "private",
           [](const Types& in, const Attributes& a) { return std::get<Own>(a)->infer(in); },
           [](const Signature& s) { return s.get<Own>()->axes(s); }}};
}

}  // namespace lockstep
