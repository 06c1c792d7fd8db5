#include <cmath>
#include <numeric>

#include "core/random.h"
#include "lockstep/functions.h"
#include "nn/catalog.h"

namespace lockstep {
namespace {

constexpr const char* kInitializers = "keras.initializers";

/// An initializer whose values follow from one key: the next, unless there is a seed.
struct KeyedDraw {
  std::optional<int64_t> seed;
  std::function<Array(const Shape& shape, uint64_t key)> draw;

  Array operator()(const Shape& shape) const { return draw(shape, make_key(seed)); }
};

/// `draw(bits)` for each element.
template <class Draw>
Array draw_array(const Shape& shape, uint64_t key, const Draw& draw) {
  Array array = Array::uninitialized(shape);
  auto* const values = array.data<float>();
  for (int64_t i = 0; i < array.size(); ++i)
    values[i] = static_cast<float>(draw(random_bits(key, i)));
  return array;
}

double truncated_normal_from_bits(uint64_t bits) {
  while (std::abs(normal_from_bits(bits)) > 2) bits = random_bits(bits, 0);
  return normal_from_bits(bits);
}

Array draw_scaled(const Shape& shape, uint64_t key, const VarianceScalingOptions& options) {
  const auto field = static_cast<double>(shape.rank() > 2 ? shape.axes(0, -2).elements() : 1);
  const double fan_out = shape.empty() ? 1 : static_cast<double>(shape.back()) * field;
  const double fan_in = shape.rank() < 2 ? fan_out : static_cast<double>(shape.dim(-2)) * field;
  double fan = (fan_in + fan_out) / 2;
  if (options.mode != "fan_avg") fan = options.mode == "fan_in" ? fan_in : fan_out;
  const double deviation = std::sqrt(options.scale / std::max(fan, 1.0));
  if (options.distribution == "uniform") {
    return draw_array(shape, key, [&](uint64_t bits) {
      return (2 * uniform_from_bits(bits) - 1) * std::sqrt(3.0) * deviation;
    });
  }
  if (options.distribution == "untruncated_normal") {
    return draw_array(shape, key,
                      [&](uint64_t bits) { return normal_from_bits(bits) * deviation; });
  }
  constexpr double kDeviationAfterTruncation = 0.87962566103423978;
  return draw_array(shape, key, [&](uint64_t bits) {
    return truncated_normal_from_bits(bits) * deviation / kDeviationAfterTruncation;
  });
}

KeyedDraw scaled_draw(const VarianceScalingOptions& options) {
  return {options.seed,
          [=](const Shape& shape, uint64_t key) { return draw_scaled(shape, key, options); }};
}

template <class Draw>
KeyedDraw draw_of_each(std::optional<int64_t> seed, const Draw& draw) {
  return {seed, [=](const Shape& shape, uint64_t key) { return draw_array(shape, key, draw); }};
}

/// Gram-Schmidt on normal vectors, which gives every orthogonal matrix the same chance.
Array draw_orthogonal(const Shape& shape, const OrthogonalOptions& options) {
  require(shape.rank() >= 2, "an orthogonal weight needs two axes or more, got shape {}", shape);
  const int64_t columns = shape.back();
  const int64_t rows = shape.elements() / columns;
  const int64_t count = std::min(rows, columns);
  const int64_t length = std::max(rows, columns);
  std::vector<double> vectors =
      draw_array({count, length}, make_key(options.seed), normal_from_bits).to_vector<double>();
  Array result = Array::uninitialized(shape);
  auto* const values = result.data<float>();
  for (int64_t i = 0; i < count; ++i) {
    double* const vector = &vectors[i * length];
    for (const double* earlier = vectors.data(); earlier != vector; earlier += length) {
      const double overlap = std::transform_reduce(vector, vector + length, earlier, 0.0);
      for (int64_t k = 0; k < length; ++k) vector[k] -= overlap * earlier[k];
    }
    const double norm = std::sqrt(std::transform_reduce(vector, vector + length, vector, 0.0));
    for (int64_t k = 0; k < length; ++k) {
      vector[k] /= norm;
      values[rows < columns ? i * columns + k : k * columns + i] =
          static_cast<float>(vector[k] * options.gain);
    }
  }
  return result;
}

Array identity_matrix(const Shape& shape, double gain) {
  require(shape.rank() == 2, "an identity weight needs two axes, got shape {}", shape);
  Array matrix = Array::zeros(shape);
  for (int64_t i = 0; i < std::min(shape[0], shape[1]); ++i)
    matrix.data<float>()[i * shape[1] + i] = static_cast<float>(gain);
  return matrix;
}

CatalogEntry<Initializer> filled_with(const std::string& class_name, double value) {
  return {{class_name}, [=](const Config& /*options*/) {
            return Initializer([=](const Shape& shape) { return Array::full(shape, value); },
                               keras_object(kInitializers, class_name, Config::object()));
          }};
}

CatalogEntry<Initializer> scaled_as(const std::string& class_name,
                                    const VarianceScalingOptions& preset) {
  return {{class_name}, [=](const Config& config) {
            VarianceScalingOptions options = preset;
            options.seed = detail::decode<std::optional<int64_t>>(config["seed"]);
            return Initializer(scaled_draw(options),
                               keras_object(kInitializers, class_name,
                                            Config::object({{"seed", config["seed"]}})));
          }};
}

Initializer load_identity(const Config& config) {
  const double gain = config.has("gain") ? config["gain"].number() : 1;
  return {[=](const Shape& shape) { return identity_matrix(shape, gain); },
          keras_object(kInitializers, "Identity", Config::object({{"gain", gain}}))};
}

}  // namespace

Initializer::Initializer(Function function)
    : Described(std::move(function), keras_object(kInitializers, "Zeros", Config::object())) {}

std::function<Array()> Initializer::deferred(const Shape& shape) const {
  const auto* const keyed = function().target<KeyedDraw>();
  if (keyed == nullptr) return {};
  return [draw = keyed->draw, shape, key = make_key(keyed->seed)] { return draw(shape, key); };
}

Initializer Initializer::from_config(const Config& config) {
  static const Catalog<Initializer> catalog = {
      filled_with("Zeros", 0),
      filled_with("Ones", 1),
      {{"Constant"}, from_options<Constant>},
      {{"RandomUniform", "uniform"}, from_options<RandomUniform>},
      {{"RandomNormal", "normal"}, from_options<RandomNormal>},
      {{"TruncatedNormal"}, from_options<TruncatedNormal>},
      {{"VarianceScaling"}, from_options<VarianceScaling>},
      scaled_as("GlorotUniform", {1, "fan_avg", "uniform"}),
      scaled_as("GlorotNormal", {1, "fan_avg", "truncated_normal"}),
      scaled_as("HeUniform", {2, "fan_in", "uniform"}),
      scaled_as("HeNormal", {2, "fan_in", "truncated_normal"}),
      scaled_as("LecunUniform", {1, "fan_in", "uniform"}),
      scaled_as("LecunNormal", {1, "fan_in", "truncated_normal"}),
      {{"Orthogonal", "OrthogonalInitializer"}, from_options<Orthogonal>},
      {{"Identity", "IdentityInitializer"}, load_identity},
  };
  return make_from_catalog(catalog, "initializer", config);
}

void ConstantOptions::fields(Fields& field) { field("value", value); }

Constant::Constant(const Options& options)
    : Initializer([=](const Shape& shape) { return Array::full(shape, options.value); },
                  describe_object(kInitializers, "Constant", options)) {}

void RandomUniformOptions::fields(Fields& field) {
  field("minval", minval);
  field("maxval", maxval);
  field("seed", seed);
}

RandomUniform::RandomUniform(const Options& options)
    : Initializer(draw_of_each(options.seed,
                               [o = options](uint64_t bits) {
                                 return o.minval + uniform_from_bits(bits) * (o.maxval - o.minval);
                               }),
                  describe_object(kInitializers, "RandomUniform", options)) {}

void NormalOptions::fields(Fields& field) {
  field("mean", mean);
  field("stddev", stddev, Rule::not_negative());
  field("seed", seed);
}

RandomNormal::RandomNormal(const Options& options)
    : Initializer(draw_of_each(options.seed,
                               [o = options](uint64_t bits) {
                                 return o.mean + normal_from_bits(bits) * o.stddev;
                               }),
                  describe_object(kInitializers, "RandomNormal", options)) {}

TruncatedNormal::TruncatedNormal(const Options& options)
    : Initializer(draw_of_each(options.seed,
                               [o = options](uint64_t bits) {
                                 return o.mean + truncated_normal_from_bits(bits) * o.stddev;
                               }),
                  describe_object(kInitializers, "TruncatedNormal", options)) {}

void VarianceScalingOptions::fields(Fields& field) {
  field("scale", scale, Rule::positive());
  field("mode", mode, Rule::one_of({"fan_in", "fan_out", "fan_avg"}));
  field("distribution", distribution,
        Rule::one_of({"uniform", "normal", "truncated_normal", "untruncated_normal"}));
  field("seed", seed);
}

VarianceScaling::VarianceScaling(const Options& options)
    : Initializer(scaled_draw(options),
                  describe_object(kInitializers, "VarianceScaling", options)) {}

void OrthogonalOptions::fields(Fields& field) {
  field("gain", gain);
  field("seed", seed);
}

Orthogonal::Orthogonal(const Options& options)
    : Initializer([=](const Shape& shape) { return draw_orthogonal(shape, options); },
                  describe_object(kInitializers, "Orthogonal", options)) {}

}  // namespace lockstep
