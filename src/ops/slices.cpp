#include "ops/families.h"

// Only the CPU back end emits these, when it cuts the batch into slices that fit a cache.
namespace lockstep {
namespace {

Types infer_sliced(const Types& /*inputs*/, const Attributes& attributes) {
  const auto& spec = std::get<SlicedSpec>(attributes);
  Types outputs = spec.body->types(spec.body->results);
  for (int i = spec.sums; i < count_of(outputs); ++i)
    outputs[i].shape[0] = outputs[i].shape[0] / spec.slice_rows * spec.rows;
  return outputs;
}

Types infer_slice_mean(const Types& inputs, const Attributes& attributes) {
  Type mean = rules_of(Op::ReduceSum).infer(inputs, attributes).front();
  mean.shape[0] = inputs[0].shape[0];
  return {mean};
}

TensorList decompose_slice_mean(const TensorList& inputs, const Attributes& attributes) {
  const Tensor average = mean(inputs[0], std::get<Axes>(attributes), true);
  return {broadcast_to(average, average.shape().with(0, inputs[0].dim(0)))};
}

}  // namespace

std::vector<OpRules> slice_rules() {
  return {{Op::Sliced, "slices", infer_sliced},
          {Op::SliceMean, "slice_mean", infer_slice_mean, nullptr, decompose_slice_mean}};
}

}  // namespace lockstep
