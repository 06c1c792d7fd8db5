#include <numbers>

#include "nn/layers/image_layer.h"

// The random layers that keep the size of images.
namespace lockstep {
namespace {

class RandomFlipLayer : public RandomImageLayer<RandomFlipOptions> {
 public:
  using RandomImageLayer::RandomImageLayer;

 private:
  Tensor augment(const Tensor& images) const override {
    Tensor flipped = images;
    if (options_.mode != "vertical") flipped = flip(flipped, 2);
    if (options_.mode != "horizontal") flipped = flip(flipped, 1);
    return where(draw(images, {0, 1}, 4) < 0.5, flipped, images);
  }
};

/// Gives each pixel the value at another place.
template <class Options>
class Warping : public RandomImageLayer<Options> {
 public:
  using RandomImageLayer<Options>::RandomImageLayer;

 protected:
  /// From the image's centre, in pixels. Both broadcast to (batch, height, width).
  struct Places {
    Tensor rows;
    Tensor columns;
  };
  virtual Places sources_of(const Places& places, const Tensor& images) const = 0;

 private:
  Tensor augment(const Tensor& images) const override {
    const auto centre = [&](int axis) { return static_cast<double>(images.dim(axis) - 1) / 2; };
    const auto along = [&](int axis) {
      return reshape(arange(images.dim(axis), DType::Float32), Shape(3, 1).with(axis, -1)) -
             centre(axis);
    };
    const Places sources = sources_of({along(1), along(2)}, images);
    const Options& o = this->options_;
    return sample_images(images, sources.rows + centre(1), sources.columns + centre(2),
                         {o.interpolation, o.fill_mode, o.fill_value});
  }
};

class RandomRotationLayer : public Warping<RandomRotationOptions> {
 public:
  using Warping::Warping;

 private:
  Places sources_of(const Places& at, const Tensor& images) const override {
    const Tensor angle = draw(images, options_.factor, 3) * (2 * std::numbers::pi);
    return {at.columns * sin(angle) + at.rows * cos(angle),
            at.columns * cos(angle) - at.rows * sin(angle)};
  }
};

class RandomZoomLayer : public Warping<RandomZoomOptions> {
 public:
  using Warping::Warping;

 private:
  Places sources_of(const Places& at, const Tensor& images) const override {
    const Tensor height = 1 + draw(images, options_.height_factor, 3);
    const Tensor width =
        options_.width_factor ? 1 + draw(images, *options_.width_factor, 3) : height;
    return {at.rows * height, at.columns * width};
  }
};

class RandomTranslationLayer : public Warping<RandomTranslationOptions> {
 public:
  using Warping::Warping;

 private:
  Places sources_of(const Places& at, const Tensor& images) const override {
    const Tensor down = draw(images, options_.height_factor, 3) * images.dim(1);
    const Tensor right = draw(images, options_.width_factor, 3) * images.dim(2);
    return {at.rows - down, at.columns - right};
  }
};

class RandomContrastLayer : public RandomImageLayer<RandomContrastOptions> {
 public:
  using RandomImageLayer::RandomImageLayer;

 private:
  Tensor augment(const Tensor& images) const override {
    const std::vector<double> given = options_.factor.array.to_vector<double>();
    const Interval ends(given.size() == 2 ? given[0] : 0, given.back());
    const Tensor factor = draw(images, {1 - ends.low, 1 + ends.high}, 4);
    const Tensor average = mean(images, {1, 2}, true);
    return clip((images - average) * factor + average, options_.value_range.low,
                options_.value_range.high);
  }
};

class RandomBrightnessLayer : public RandomImageLayer<RandomBrightnessOptions> {
 public:
  using RandomImageLayer::RandomImageLayer;

 private:
  Tensor augment(const Tensor& images) const override {
    const Interval& range = options_.value_range;
    return clip(images + draw(images, options_.factor, 4) * (range.high - range.low), range.low,
                range.high);
  }
};

template <class Options>
void augmentation_fields(Fields& field, Options& options) {
  field("seed", options.seed);
  data_format_field(field, options.data_format);
  if constexpr (requires { options.value_range; }) field("value_range", options.value_range);
  if constexpr (requires { options.fill_mode; }) {
    field("fill_mode", options.fill_mode, Rule::one_of({"reflect", "wrap", "constant", "nearest"}));
    field("interpolation", options.interpolation, Rule::one_of({"bilinear", "nearest"}));
    field("fill_value", options.fill_value);
  }
}

/// For zooms and translations. The other layers take almost any pair in Keras.
Rule share_either_way() { return {.minimum = -1, .maximum = 1}; }

}  // namespace

void RandomFlipOptions::fields(Fields& field) {
  field("mode", mode, Rule::one_of({"horizontal", "vertical", "horizontal_and_vertical"}));
  augmentation_fields(field, *this);
}

void RandomRotationOptions::fields(Fields& field) {
  field("factor", factor);
  augmentation_fields(field, *this);
}

void RandomZoomOptions::fields(Fields& field) {
  field("height_factor", height_factor, share_either_way());
  field("width_factor", width_factor, share_either_way());
  augmentation_fields(field, *this);
}

void RandomTranslationOptions::fields(Fields& field) {
  field("height_factor", height_factor, share_either_way());
  field("width_factor", width_factor, share_either_way());
  augmentation_fields(field, *this);
}

void RandomContrastOptions::fields(Fields& field) {
  field("factor", factor);
  augmentation_fields(field, *this);
  require(factor.array.shape().empty() || factor.array.shape() == Shape{2},
          "option \"factor\": expected one number or two, got {}", factor.to_config());
}

void RandomBrightnessOptions::fields(Fields& field) {
  field("factor", factor);
  augmentation_fields(field, *this);
}

RandomFlip::RandomFlip(const Options& options) : Layer(RandomFlipLayer("RandomFlip", options)) {}
RandomRotation::RandomRotation(const Options& options)
    : Layer(RandomRotationLayer("RandomRotation", options)) {}
RandomZoom::RandomZoom(const Options& options) : Layer(RandomZoomLayer("RandomZoom", options)) {}
RandomTranslation::RandomTranslation(const Options& options)
    : Layer(RandomTranslationLayer("RandomTranslation", options)) {}
RandomContrast::RandomContrast(const Options& options)
    : Layer(RandomContrastLayer("RandomContrast", options)) {}
RandomBrightness::RandomBrightness(const Options& options)
    : Layer(RandomBrightnessLayer("RandomBrightness", options)) {}

}  // namespace lockstep
