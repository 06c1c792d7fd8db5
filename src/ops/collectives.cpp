#include "ops/families.h"

// Only the partition pass emits these, after differentiation.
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
  return {{Op::ReplicaId, "replica_id", infer_replica_id},
          {Op::AllReduce, "all_reduce", infer_all_reduce}};
}

}  // namespace lockstep
