#include "core/dtypes.h"
#include "ops/families.h"

namespace lockstep {
namespace {

Types infer_declared(const Types& inputs, const Type& type) {
  expect_operands(inputs, 0);
  type.shape.elements();  // Throws for a negative size.
  return {type};
}

}  // namespace

std::vector<OpRules> source_rules() {
  const auto declared = [](const Types& in, const Attributes& a) {
    return infer_declared(in, std::get<Type>(a));
  };
  const auto stored = [](const Types& in, const Attributes& a) {
    const auto& value = std::get<Array>(a);
    return infer_declared(in, {value.dtype(), value.shape()});
  };
  return {{Op::Parameter, "parameter", declared, no_axes},
          {Op::Constant, "constant", stored, no_axes},
          {Op::Iota, "iota", declared, no_axes}};
}

Tensor constant(const Array& value) {
  require(value.defined(), "constant: the array is undefined");
  if (value.dtype() == DType::String) refuse_text();
  // A copy, since the caller may change its array before the program is compiled.
  return emit(Op::Constant, {}, value.clone());
}

Tensor full(const Shape& shape, double value, DType dtype) {
  return broadcast_to(emit(Op::Constant, {}, Array::full({}, value, dtype)), shape);
}

Tensor zeros(const Shape& shape, DType dtype) { return full(shape, 0, dtype); }

Tensor ones(const Shape& shape, DType dtype) { return full(shape, 1, dtype); }

Tensor zeros_like(const Tensor& x) { return full(x.shape(), 0, x.dtype()); }

Tensor ones_like(const Tensor& x) { return full(x.shape(), 1, x.dtype()); }

Tensor arange(int64_t count, DType dtype) {
  require(std::in_range<int32_t>(count), "cannot count to {} in 32 bits", count);
  return cast(emit(Op::Iota, {}, Type{DType::Int32, {count}}), dtype);
}

Tensor one_hot(const Tensor& indices, int64_t classes, DType dtype) {
  const Tensor ids = is_float(indices.dtype()) ? cast(indices, DType::Int32) : indices;
  return cast(equal(expand_dims(ids, -1), arange(classes)), dtype);
}

}  // namespace lockstep
