#include "nn/layers/built_in.h"

namespace lockstep {
namespace {

Tensor flatten_rows(const Tensor& x, const FlattenOptions& /*options*/) {
  return reshape(x, {x.dim(0), -1});
}

Tensor reshape_rows(const Tensor& x, const ReshapeOptions& options) {
  const Shape target(options.target_shape.begin(), options.target_shape.end());
  return reshape(x, Shape{x.dim(0)} + resolve_reshape(x.shape().axes(1, x.rank()), target));
}

Tensor permute_rows(const Tensor& x, const PermuteOptions& options) {
  Axes order = {0};
  append(order, options.dims);
  return transpose(x, order);
}

Tensor repeat_rows(const Tensor& x, const RepeatVectorOptions& options) {
  expect_axes(x.shape(), {"batch", "features"});
  return broadcast_to(expand_dims(x, 1), {x.dim(0), options.n, x.dim(1)});
}

}  // namespace

void FlattenOptions::fields(Fields& field) { data_format_field(field, data_format); }
void ReshapeOptions::fields(Fields& field) { field("target_shape", target_shape, {.minimum = -1}); }
void PermuteOptions::fields(Fields& field) { field("dims", dims, Rule::positive()); }
void RepeatVectorOptions::fields(Fields& field) { field("n", n, Rule::positive()); }

Flatten::Flatten(const Options& options)
    : Layer(Stateless<Options>("Flatten", options, flatten_rows, /*passes_mask=*/false)) {}
Reshape::Reshape(const Options& options)
    : Layer(Stateless<Options>("Reshape", options, reshape_rows, /*passes_mask=*/false)) {}
Permute::Permute(const Options& options)
    : Layer(Stateless<Options>("Permute", options, permute_rows, /*passes_mask=*/false)) {}
RepeatVector::RepeatVector(const Options& options)
    : Layer(Stateless<Options>("RepeatVector", options, repeat_rows, /*passes_mask=*/false)) {}

}  // namespace lockstep
