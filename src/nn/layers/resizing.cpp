#include "nn/layers/spatial.h"

// Layers that change the length of sequences or the size of images and volumes.
namespace lockstep {
namespace {

Tensor pad_steps(const Tensor& x, const ZeroPadding1DOptions& options) {
  expect_spatial<Size1>(x.shape());
  return pad(x, 1, options.padding[0], options.padding[1]);
}

Tensor pad_images(const Tensor& x, const ZeroPadding2DOptions& options) {
  expect_spatial<Size2>(x.shape());
  const auto& [rows, columns] = options.padding;
  return pad(pad(x, 1, rows[0], rows[1]), 2, columns[0], columns[1]);
}

Tensor pad_volumes(const Tensor& x, const ZeroPadding3DOptions& options) {
  expect_spatial<Size3>(x.shape());
  Tensor y = x;
  for (int i = 0; i < 3; ++i) y = pad(y, i + 1, options.padding[i][0], options.padding[i][1]);
  return y;
}

Tensor crop_axis(const Tensor& x, int axis, Size2 ends) {
  require(ends[0] < x.dim(axis) - ends[1], "cropping {} and {} from axis {} of {} leaves nothing",
          ends[0], ends[1], axis, x.shape());
  return slice(x, axis, ends[0], x.dim(axis) - ends[1]);
}

Tensor crop_steps(const Tensor& x, const Cropping1DOptions& options) {
  expect_spatial<Size1>(x.shape());
  return crop_axis(x, 1, options.cropping);
}

Tensor crop_images(const Tensor& x, const Cropping2DOptions& options) {
  expect_spatial<Size2>(x.shape());
  return crop_axis(crop_axis(x, 1, options.cropping.rows), 2, options.cropping.columns);
}

Tensor crop_volumes(const Tensor& x, const Cropping3DOptions& options) {
  expect_spatial<Size3>(x.shape());
  Tensor y = x;
  for (int i = 0; i < 3; ++i) y = crop_axis(y, i + 1, options.cropping[i]);
  return y;
}

/// Pixels are squares with their value at the centre. Beyond the outer centres the value stays.
Tensor interpolate_axis(const Tensor& x, int axis, int64_t factor) {
  const int64_t size = x.dim(axis);
  if (size == 1 || factor == 1) return repeat_each(x, axis, factor);
  const Tensor rise = slice(x, axis, 1, size) - slice(x, axis, 0, size - 1);
  const Tensor before = expand_dims(pad(rise, axis, 1, 0), axis + 1);
  const Tensor after = expand_dims(pad(rise, axis, 0, 1), axis + 1);
  const Tensor offsets = cast(reshape((arange(factor, DType::Float32) + 0.5) / factor - 0.5,
                                      Shape(x.rank() + 1, 1).with(axis + 1, factor)),
                              x.dtype());
  return reshape(expand_dims(x, axis + 1) + offsets * where(offsets < 0, before, after),
                 x.shape().with(axis, -1));
}

Tensor enlarge_steps(const Tensor& x, const UpSampling1DOptions& options) {
  expect_spatial<Size1>(x.shape());
  return repeat_each(x, 1, options.size);
}

Tensor enlarge_images(const Tensor& x, const UpSampling2DOptions& options) {
  expect_spatial<Size2>(x.shape());
  if (options.interpolation == "nearest")
    return repeat_each(repeat_each(x, 1, options.size[0]), 2, options.size[1]);
  const Tensor images = is_float(x.dtype()) ? x : cast(x, DType::Float32);
  return interpolate_axis(interpolate_axis(images, 1, options.size[0]), 2, options.size[1]);
}

Tensor enlarge_volumes(const Tensor& x, const UpSampling3DOptions& options) {
  expect_spatial<Size3>(x.shape());
  Tensor y = x;
  for (int i = 0; i < 3; ++i) y = repeat_each(y, i + 1, options.size[i]);
  return y;
}

}  // namespace

void ZeroPadding1DOptions::fields(Fields& field) {
  field("padding", padding, Rule::not_negative());
  data_format_field(field, data_format);
}

void ZeroPadding2DOptions::fields(Fields& field) {
  field("padding", padding, Rule::not_negative());
  data_format_field(field, data_format);
}

void ZeroPadding3DOptions::fields(Fields& field) {
  field("padding", padding, Rule::not_negative());
  data_format_field(field, data_format);
}

void Cropping1DOptions::fields(Fields& field) { field("cropping", cropping, Rule::not_negative()); }

void Cropping2DOptions::fields(Fields& field) {
  field("cropping", cropping, Rule::not_negative());
  data_format_field(field, data_format);
}

void Cropping3DOptions::fields(Fields& field) {
  field("cropping", cropping, Rule::not_negative());
  data_format_field(field, data_format);
}

void UpSampling1DOptions::fields(Fields& field) { field("size", size, Rule::positive()); }

void UpSampling2DOptions::fields(Fields& field) {
  field("size", size, Rule::positive());
  data_format_field(field, data_format);
  field("interpolation", interpolation, Rule::one_of({"nearest", "bilinear"}));
}

void UpSampling3DOptions::fields(Fields& field) {
  field("size", size, Rule::positive());
  data_format_field(field, data_format);
}

ZeroPadding1D::ZeroPadding1D(const Options& options)
    : Layer(Stateless<Options>("ZeroPadding1D", options, pad_steps, /*passes_mask=*/false)) {}
ZeroPadding2D::ZeroPadding2D(const Options& options)
    : Layer(Stateless<Options>("ZeroPadding2D", options, pad_images, /*passes_mask=*/false)) {}
ZeroPadding3D::ZeroPadding3D(const Options& options)
    : Layer(Stateless<Options>("ZeroPadding3D", options, pad_volumes, /*passes_mask=*/false)) {}
Cropping1D::Cropping1D(const Options& options)
    : Layer(Stateless<Options>("Cropping1D", options, crop_steps, /*passes_mask=*/false)) {}
Cropping2D::Cropping2D(const Options& options)
    : Layer(Stateless<Options>("Cropping2D", options, crop_images, /*passes_mask=*/false)) {}
Cropping3D::Cropping3D(const Options& options)
    : Layer(Stateless<Options>("Cropping3D", options, crop_volumes, /*passes_mask=*/false)) {}
UpSampling1D::UpSampling1D(const Options& options)
    : Layer(Stateless<Options>("UpSampling1D", options, enlarge_steps, /*passes_mask=*/false)) {}
UpSampling2D::UpSampling2D(const Options& options)
    : Layer(Stateless<Options>("UpSampling2D", options, enlarge_images, /*passes_mask=*/false)) {}
UpSampling3D::UpSampling3D(const Options& options)
    : Layer(Stateless<Options>("UpSampling3D", options, enlarge_volumes, /*passes_mask=*/false)) {}

}  // namespace lockstep
