#include "core/convert.h"
#include "ops/families.h"

namespace lockstep {
namespace {

Types infer_declared(const Types& inputs, const Type& type) {
  expect_operands(inputs, 0);
  constexpr std::array kTraceable = {DType::Bool, DType::Int32, DType::BFloat16, DType::Float32,
                                     DType::Float64};
  require(contains(kTraceable, type.dtype), "traced code computes in {}; got {}", join(kTraceable),
          type.dtype);
  require(type.shape.elements() > 0, "a tensor cannot be empty; got shape {}", type.shape);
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
  return {{Op::Parameter, "parameter", declared},
          {Op::Constant, "constant", stored},
          {Op::Iota, "iota", declared}};
}

Tensor constant(const Array& value) {
  const DType dtype =
      value.dtype() == DType::BFloat16 ? DType::BFloat16 : compute_dtype_of(value.dtype());
  // A copy, since the caller may change its array before the program is compiled.
  return emit(Op::Constant, {}, dtype == value.dtype() ? value.clone() : value.astype(dtype));
}

Tensor full(const Shape& shape, double value, DType dtype) {
  return broadcast_to(emit(Op::Constant, {}, Array::full({}, value, dtype)), shape);
}

Tensor zeros(const Shape& shape, DType dtype) { return full(shape, 0, dtype); }

Tensor zeros_like(const Tensor& x) { return full(x.shape(), 0, x.dtype()); }

Tensor ones_like(const Tensor& x) { return full(x.shape(), 1, x.dtype()); }

Tensor arange(int64_t count, DType dtype) {
  require(std::in_range<int32_t>(count), "cannot count to {} in 32 bits", count);
  return cast(emit(Op::Iota, {}, Type{DType::Int32, {count}}), dtype);
}

Tensor one_hot(const Tensor& indices, int64_t classes, DType dtype) {
  return cast(equal(expand_dims(cast(indices, DType::Int32), -1), arange(classes)), dtype);
}

}  // namespace lockstep
