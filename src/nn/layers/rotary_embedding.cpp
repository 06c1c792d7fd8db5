#include <cmath>

#include "nn/layers/attend.h"

namespace lockstep {
namespace {

class RotaryEmbeddingLayer : public Configured<RotaryEmbeddingOptions> {
 public:
  explicit RotaryEmbeddingLayer(const RotaryEmbeddingOptions& options)
      : Configured("RotaryEmbedding", options) {}

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    const Tensor& x = inputs;
    const int steps = normalize_axis(options_.sequence_axis, x.rank());
    const int features = normalize_axis(options_.feature_axis, x.rank());
    require(steps > 0 && features > 0 && steps != features && x.dim(features) % 2 == 0,
            "expected a batch, steps along axis {} and an even number of features along axis {}; "
            "got shape {}",
            steps, features, x.shape());
    require(!options.arguments[kPositionalArguments].is_list() ||
                options.arguments[kPositionalArguments].items().size() <= 1,
            "give start_index and positions by keyword");
    std::vector<float> rates(x.dim(features) / 2);
    for (size_t i = 0; i < rates.size(); ++i) {
      const double exponent = -static_cast<double>(i) / static_cast<double>(rates.size());
      rates[i] =
          static_cast<float>(std::pow(options_.max_wavelength, exponent) / options_.scaling_factor);
    }
    const Tensor positions = positions_of(x.dim(0), x.dim(steps), options);
    const Shape ones(x.rank(), 1);
    const Tensor angles = reshape(positions, ones.with(0, positions.dim(0)).with(steps, -1)) *
                          reshape(constant(Array(rates)), ones.with(features, -1));
    const Tensor cosine = cast(cos(angles), compute_dtype());
    const Tensor sine = cast(sin(angles), compute_dtype());
    const std::vector<Tensor> halves = split(x, 2, features);
    return concatenate(
        {halves[0] * cosine - halves[1] * sine, halves[1] * cosine + halves[0] * sine}, features);
  }

  Config describe(const Config& options) const override {
    Config description =
        keras_object("keras_hub.src.layers.modeling.rotary_embedding", class_name(), options);
    description.set("registered_name", kRotaryEmbeddingOfKerasHub);
    return description;
  }

 private:
  /// Of shape (1, steps) or (batch, steps).
  static Tensor positions_of(int64_t batch, int64_t steps, const CallOptions& options) {
    Tensor positions = named_tensor(options, "positions");
    if (const Config& fixed = options.arguments["positions"]; !fixed.is_null())
      positions = constant(Numbers::from_config(fixed).array.astype(DType::Float32));
    if (!positions.defined()) {
      const Config& start = options.arguments["start_index"];
      positions = arange(steps) + named_tensor(options, "start_index",
                                               full({}, start.is_null() ? 0 : start.number()));
    }
    const Shape& shape = positions.shape();
    require(shape == Shape{steps} || shape == Shape{1, steps} || shape == Shape{batch, steps},
            "expected positions of shape {} or {}, got {}", Shape{steps}, Shape{batch, steps},
            shape);
    return reshape(cast(positions, DType::Float32), {-1, steps});
  }
};

}  // namespace

void RotaryEmbeddingOptions::fields(Fields& field) {
  field("max_wavelength", max_wavelength, Rule::positive());
  field("scaling_factor", scaling_factor, Rule::positive());
  field("sequence_axis", sequence_axis);
  field("feature_axis", feature_axis);
  if (field.reading()) field.fixed("rope_type", "linear");
  // Only other types use these.
  field.ignore({"beta_fast", "beta_slow", "original_max_position_embeddings", "truncate"});
}

RotaryEmbedding::RotaryEmbedding(const Options& options) : Layer(RotaryEmbeddingLayer(options)) {}

}  // namespace lockstep
