#include "nn/layers/image_layer.h"
#include "ops/families.h"

// The layers that give images a fixed size.
namespace lockstep {
namespace {

Tensor middle_of(const Tensor& images, Size2 size) {
  Tensor window = images;
  for (int i = 0; i < 2; ++i) {
    const int64_t start = (images.dim(i + 1) - size[i]) / 2;
    if (size[i] < images.dim(i + 1)) window = slice(window, i + 1, start, start + size[i]);
  }
  return window;
}

/// The length that each axis would need beside the other, for the aspect ratio of `size`.
Size2 lengths_in_ratio(const Tensor& images, Size2 size) {
  return {std::max<int64_t>(images.dim(2) * size[0] / size[1], 1),
          std::max<int64_t>(images.dim(1) * size[1] / size[0], 1)};
}

Tensor crop_to_ratio(const Tensor& images, Size2 size) {
  return middle_of(images, lengths_in_ratio(images, size));
}

Tensor pad_to_ratio(const Tensor& images, Size2 size, double value) {
  const Size2 lengths = lengths_in_ratio(images, size);
  for (int axis = 1; axis <= 2; ++axis) {
    const int64_t margin = (lengths[axis - 1] - images.dim(axis)) / 2;
    if (margin <= 0) continue;
    const Tensor border = full(images.shape().with(axis, margin), value, images.dtype());
    return concatenate({border, images, border}, axis);
  }
  return images;
}

bool is_within(Size2 size, const Tensor& images) {
  return size[0] <= images.dim(1) && size[1] <= images.dim(2);
}

Tensor resize_as_asked(const Tensor& given, const ResizingOptions& options) {
  expect_spatial<Size2>(given.shape());
  const Size2 size{options.height, options.width};
  Tensor images = given;
  if (options.crop_to_aspect_ratio) images = crop_to_ratio(images, size);
  if (options.pad_to_aspect_ratio) images = pad_to_ratio(images, size, options.fill_value);
  images = resize_images(images, size, {options.interpolation, options.antialias});
  return images.dtype() == given.dtype() ? images : cast(round(images), given.dtype());
}

class CenterCropLayer : public Configured<CenterCropOptions> {
 public:
  using Configured::Configured;

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    const Size2 size{options_.height, options_.width};
    return with_channels_last(cast(inputs, compute_dtype()), options_, [&](const Tensor& images) {
      expect_spatial<Size2>(images.shape());
      return is_within(size, images) ? middle_of(images, size)
                                     : resize_images(crop_to_ratio(images, size), size);
    });
  }
};

class RandomCropLayer : public RandomImageLayer<RandomCropOptions> {
 public:
  using RandomImageLayer::RandomImageLayer;

 private:
  Tensor outside_training(const Tensor& images) const override {
    const Size2 size{options_.height, options_.width};
    return resize_images(crop_to_ratio(images, size), size);
  }

  Tensor augment(const Tensor& images) const override {
    const Size2 size{options_.height, options_.width};
    if (!is_within(size, images)) return outside_training(images);
    Tensor window = images;
    for (int i = 0; i < 2; ++i) {
      const int64_t spare = images.dim(i + 1) - size[i];
      const Tensor start = cast(random_.uniform({}) * (spare + 1), DType::Int32);
      window = gather(window, minimum(start, spare) + arange(size[i]), i + 1);
    }
    return window;
  }
};

template <class Options>
void image_size_fields(Fields& field, Options& options) {
  constexpr double kLongestSide = 1 << 20;
  field("height", options.height, {.minimum = 1, .maximum = kLongestSide});
  field("width", options.width, {.minimum = 1, .maximum = kLongestSide});
  data_format_field(field, options.data_format);
}

}  // namespace

void ResizingOptions::fields(Fields& field) {
  image_size_fields(field, *this);
  field("interpolation", interpolation,
        Rule::one_of({"bilinear", "nearest", "bicubic", "lanczos3", "lanczos5"}));
  field("crop_to_aspect_ratio", crop_to_aspect_ratio);
  field("pad_to_aspect_ratio", pad_to_aspect_ratio);
  field.fixed("fill_mode", "constant");
  field("fill_value", fill_value);
  field("antialias", antialias);
  require(!crop_to_aspect_ratio || !pad_to_aspect_ratio,
          "only one of crop_to_aspect_ratio and pad_to_aspect_ratio can be set");
}

Resizing::Resizing(const Options& options)
    : Layer(Stateless<Options>("Resizing", options, resize_as_asked, /*passes_mask=*/false)) {}

void CenterCropOptions::fields(Fields& field) { image_size_fields(field, *this); }

CenterCrop::CenterCrop(const Options& options) : Layer(CenterCropLayer("CenterCrop", options)) {}

void RandomCropOptions::fields(Fields& field) {
  image_size_fields(field, *this);
  field("seed", seed);
}

RandomCrop::RandomCrop(const Options& options) : Layer(RandomCropLayer("RandomCrop", options)) {}

}  // namespace lockstep
