#include <cmath>

#include "nn/layers/spatial.h"

namespace lockstep {
namespace {

/// A layer that disturbs its input in training only.
template <class Options>
class NoiseLayer : public Configured<Options> {
 public:
  using Function = Tensor (*)(const Tensor& x, const Options& options, const RandomStream& random);

  NoiseLayer(const std::string& class_name, const Options& options, double strength,
             Function function)
      : Configured<Options>(class_name, options), is_on_(strength > 0), function_(function) {
    state_of(*this).running_state = random_.variables();
  }

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    const Tensor& x = inputs;
    if (!options.training || !is_on_) return x;
    return function_(is_float(x.dtype()) ? x : cast(x, this->compute_dtype()), this->options_,
                     random_);
  }

  bool passes_mask() const override { return true; }

 private:
  bool is_on_;
  Function function_;
  RandomStream random_{this->options_.seed};
};

Shape noise_shape_of(const Shape& input, const DropoutOptions& options) {
  Shape shape = options.noise_shape.value_or(input);
  require(shape.rank() <= input.rank(), "noise_shape {} has more axes than the input {}", shape,
          input);
  for (int axis = -shape.rank(); axis < 0; ++axis) {
    if (shape.dim(axis) == kUnknown) shape = shape.with(axis, input.dim(axis));
  }
  return shape;
}

Tensor drop_values(const Tensor& x, const DropoutOptions& options, const RandomStream& random) {
  return x * dropout_factors(random, noise_shape_of(x.shape(), options), options.rate, x.dtype());
}

Tensor drop_to_selu_floor(const Tensor& x, const DropoutOptions& options,
                          const RandomStream& random) {
  constexpr double kFloor = -1.7580993408473766;
  const double scale = 1 / std::sqrt((1 - options.rate) * (1 + options.rate * kFloor * kFloor));
  const Tensor dropped = random.uniform(noise_shape_of(x.shape(), options)) < options.rate;
  return (where(dropped, kFloor, x) - kFloor * options.rate) * scale;
}

template <class Options>
Tensor drop_channels(const Tensor& x, const Options& options, const RandomStream& random) {
  const int channels = has_channels_first(options) ? 1 : -1;
  const Shape shape = Shape(x.rank(), 1).with(0, x.dim(0)).with(channels, x.dim(channels));
  return x * dropout_factors(random, shape, options.rate, x.dtype());
}

Tensor multiply_by_noise(const Tensor& x, const RateOptions& options, const RandomStream& random) {
  return x * cast(1 + random.normal(x.shape()) * std::sqrt(options.rate / (1 - options.rate)),
                  x.dtype());
}

Tensor add_noise(const Tensor& x, const GaussianNoiseOptions& options, const RandomStream& random) {
  return x + cast(random.normal(x.shape()) * options.stddev, x.dtype());
}

template <class Size, class Options>
class SpatialDropoutLayer : public NoiseLayer<Options> {
 public:
  SpatialDropoutLayer(const std::string& class_name, const Options& options)
      : NoiseLayer<Options>(class_name, options, options.rate, drop_channels<Options>) {}

  void build(const std::vector<Shape>& shapes) override { expect_spatial<Size>(shapes[0]); }

  // Keras's class takes no such argument.
  Config describe(const Config& options) const override {
    Config accepted = options;
    accepted.erase("trainable");
    return NoiseLayer<Options>::describe(accepted);
  }
};

}  // namespace

void DropoutOptions::fields(Fields& field) {
  field("rate", rate, Rule::below_one());
  field("noise_shape", noise_shape, Rule::positive());
  field("seed", seed);
}

void RateOptions::fields(Fields& field) {
  field("rate", rate, Rule::below_one());
  field("seed", seed);
  if (field.reading()) field.fixed("data_format", "channels_last");
}

void SpatialDropoutOptions::fields(Fields& field) {
  field("rate", rate, Rule::below_one());
  data_format_field(field, data_format);
  field("seed", seed);
}

void GaussianNoiseOptions::fields(Fields& field) {
  field("stddev", stddev, Rule::not_negative());
  field("seed", seed);
}

Dropout::Dropout(const Options& options)
    : Layer(NoiseLayer<Options>("Dropout", options, options.rate, drop_values)) {}
AlphaDropout::AlphaDropout(const Options& options)
    : Layer(NoiseLayer<Options>("AlphaDropout", options, options.rate, drop_to_selu_floor)) {}
SpatialDropout1D::SpatialDropout1D(const Options& options)
    : Layer(SpatialDropoutLayer<Size1, Options>("SpatialDropout1D", options)) {}
SpatialDropout2D::SpatialDropout2D(const Options& options)
    : Layer(SpatialDropoutLayer<Size2, Options>("SpatialDropout2D", options)) {}
SpatialDropout3D::SpatialDropout3D(const Options& options)
    : Layer(SpatialDropoutLayer<Size3, Options>("SpatialDropout3D", options)) {}
GaussianDropout::GaussianDropout(const Options& options)
    : Layer(NoiseLayer<Options>("GaussianDropout", options, options.rate, multiply_by_noise)) {}
GaussianNoise::GaussianNoise(const Options& options)
    : Layer(NoiseLayer<Options>("GaussianNoise", options, options.stddev, add_noise)) {}

}  // namespace lockstep
