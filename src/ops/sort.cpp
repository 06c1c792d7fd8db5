#include "ops/families.h"

namespace lockstep {
namespace {

Types infer_argsort(const Types& inputs, const Attributes& attributes) {
  const Shape& shape = expect_alike(inputs, 1).shape;
  const int64_t count = std::get<SortSpec>(attributes).count;
  require(count >= 0 && count <= shape.dim(-1) && std::in_range<int32_t>(shape.dim(-1)),
          "cannot take {} of the last axis of {}", count, shape);
  return {{DType::Int32, shape.with(-1, count)}};
}

TopK first_in_order(const Tensor& x, const SortSpec& spec) {
  const Tensor keys = x.dtype() == DType::Bool ? cast(x, DType::Int32) : x;
  const Tensor order = emit(Op::ArgSort, {keys}, spec);
  return {gather(x, order, x.rank() - 1, x.rank() - 1), order};
}

}  // namespace

std::vector<OpRules> sort_rules() {
  return {{Op::ArgSort, "argsort", infer_argsort,
           [](const Signature& s) { return all_axes_but(s, {s.inputs[0].shape.rank() - 1}); }}};
}

Tensor sort(const Tensor& x, int axis, bool descending) {
  const TopK sorted = first_in_order(moveaxis(x, axis, -1), {x.dim(axis), descending});
  return moveaxis(sorted.values, -1, axis);
}

Tensor argsort(const Tensor& x, int axis, bool descending) {
  const TopK sorted = first_in_order(moveaxis(x, axis, -1), {x.dim(axis), descending});
  return moveaxis(sorted.indices, -1, axis);
}

TopK top_k(const Tensor& x, int64_t k) {
  return with_context("top_k", [&] { return first_in_order(x, {k, true}); });
}

}  // namespace lockstep
