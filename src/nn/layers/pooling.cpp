#include "nn/layers/spatial.h"

namespace lockstep {
namespace {

template <auto kPool, class Size>
Layer pooling_layer(const std::string& class_name, const PoolingOptions<Size>& options) {
  const auto pool = [](const Tensor& x, const PoolingOptions<Size>& o) {
    return on_images<Size>(x, [&](const Tensor& images) {
      return kPool(images, planar(o.pool_size),
                   {planar(o.strides.value_or(o.pool_size)), o.padding});
    });
  };
  return Stateless<PoolingOptions<Size>>(class_name, options, pool, /*passes_mask=*/false);
}

template <auto kReduce, class Size>
Tensor pool_globally(const Tensor& x, const GlobalPoolingOptions& options) {
  expect_spatial<Size>(x.shape());
  return kReduce(x, kSpatialRank<Size> == 1 ? Axes{1} : Axes{1, 2}, options.keepdims);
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
  field.fixed("data_format", "channels_last");
}
template struct PoolingOptions<Size1>;
template struct PoolingOptions<Size2>;

MaxPooling1D::MaxPooling1D(const Options& options)
    : Layer(pooling_layer<max_pool2d>("MaxPooling1D", options)) {}
MaxPooling2D::MaxPooling2D(const Options& options)
    : Layer(pooling_layer<max_pool2d>("MaxPooling2D", options)) {}
AveragePooling1D::AveragePooling1D(const Options& options)
    : Layer(pooling_layer<average_pool2d>("AveragePooling1D", options)) {}
AveragePooling2D::AveragePooling2D(const Options& options)
    : Layer(pooling_layer<average_pool2d>("AveragePooling2D", options)) {}

void GlobalPoolingOptions::fields(Fields& field) {
  field("keepdims", keepdims);
  field.fixed("data_format", "channels_last");
}

GlobalMaxPooling1D::GlobalMaxPooling1D(const Options& options)
    : Layer(Stateless<Options>("GlobalMaxPooling1D", options, pool_globally<max, Size1>,
                               /*passes_mask=*/false)) {}
GlobalMaxPooling2D::GlobalMaxPooling2D(const Options& options)
    : Layer(Stateless<Options>("GlobalMaxPooling2D", options, pool_globally<max, Size2>,
                               /*passes_mask=*/false)) {}
GlobalAveragePooling1D::GlobalAveragePooling1D(const Options& options)
    : Layer(Stateless<Options>("GlobalAveragePooling1D", options, average_of_steps,
                               /*passes_mask=*/false)) {}
GlobalAveragePooling2D::GlobalAveragePooling2D(const Options& options)
    : Layer(Stateless<Options>("GlobalAveragePooling2D", options, pool_globally<mean, Size2>,
                               /*passes_mask=*/false)) {}

}  // namespace lockstep
