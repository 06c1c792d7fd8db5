#include "nn/layers/spatial.h"

namespace lockstep {
namespace {

template <auto kPool, class Size>
Layer pooling_layer(const std::string& class_name, const PoolingOptions<Size>& options) {
  const auto pool = [](const Tensor& x, const PoolingOptions<Size>& o) {
    expect_spatial<Size>(x.shape());
    return kPool(x, as_shape(o.pool_size), {as_shape(o.strides.value_or(o.pool_size)), o.padding});
  };
  return Stateless<PoolingOptions<Size>>(class_name, options, pool, /*passes_mask=*/false);
}

template <auto kReduce, class Size>
Tensor pool_globally(const Tensor& x, const GlobalPoolingOptions& options) {
  expect_spatial<Size>(x.shape());
  Axes axes = {1, 2, 3};
  axes.resize(kSpatialRank<Size>);
  return kReduce(x, axes, options.keepdims);
}

Tensor average_of_steps(const Tensor& x, const GlobalPoolingOptions& options) {
  if (!x.mask().defined()) return pool_globally<mean, Size1>(x, options);
  const Tensor valid = cast(expand_dims(x.mask(), 2), DType::Bool);
  // A row that is all padding gives zeros.
  return pool_globally<sum, Size1>(where(valid, x, 0), options) /
         maximum(sum(cast(valid, x.dtype()), {1}, options.keepdims), 1);
}

}  // namespace

template <class Size>
void PoolingOptions<Size>::fields(Fields& field) {
  field("pool_size", pool_size, Rule::positive());
  field("strides", strides, Rule::positive());
  field("padding", padding, Rule::one_of({"valid", "same"}));
  data_format_field(field, data_format);
}
template struct PoolingOptions<Size1>;
template struct PoolingOptions<Size2>;
template struct PoolingOptions<Size3>;

MaxPooling1D::MaxPooling1D(const Options& options)
    : Layer(pooling_layer<max_pool>("MaxPooling1D", options)) {}
MaxPooling2D::MaxPooling2D(const Options& options)
    : Layer(pooling_layer<max_pool>("MaxPooling2D", options)) {}
MaxPooling3D::MaxPooling3D(const Options& options)
    : Layer(pooling_layer<max_pool>("MaxPooling3D", options)) {}
AveragePooling1D::AveragePooling1D(const Options& options)
    : Layer(pooling_layer<average_pool>("AveragePooling1D", options)) {}
AveragePooling2D::AveragePooling2D(const Options& options)
    : Layer(pooling_layer<average_pool>("AveragePooling2D", options)) {}
AveragePooling3D::AveragePooling3D(const Options& options)
    : Layer(pooling_layer<average_pool>("AveragePooling3D", options)) {}

void GlobalPoolingOptions::fields(Fields& field) {
  field("keepdims", keepdims);
  data_format_field(field, data_format);
}

GlobalMaxPooling1D::GlobalMaxPooling1D(const Options& options)
    : Layer(Stateless<Options>("GlobalMaxPooling1D", options, pool_globally<max, Size1>,
                               /*passes_mask=*/false)) {}
GlobalMaxPooling2D::GlobalMaxPooling2D(const Options& options)
    : Layer(Stateless<Options>("GlobalMaxPooling2D", options, pool_globally<max, Size2>,
                               /*passes_mask=*/false)) {}
GlobalMaxPooling3D::GlobalMaxPooling3D(const Options& options)
    : Layer(Stateless<Options>("GlobalMaxPooling3D", options, pool_globally<max, Size3>,
                               /*passes_mask=*/false)) {}
GlobalAveragePooling1D::GlobalAveragePooling1D(const Options& options)
    : Layer(Stateless<Options>("GlobalAveragePooling1D", options, average_of_steps,
                               /*passes_mask=*/false)) {}
GlobalAveragePooling2D::GlobalAveragePooling2D(const Options& options)
    : Layer(Stateless<Options>("GlobalAveragePooling2D", options, pool_globally<mean, Size2>,
                               /*passes_mask=*/false)) {}
GlobalAveragePooling3D::GlobalAveragePooling3D(const Options& options)
    : Layer(Stateless<Options>("GlobalAveragePooling3D", options, pool_globally<mean, Size3>,
                               /*passes_mask=*/false)) {}

}  // namespace lockstep
