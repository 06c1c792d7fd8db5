#include "nn/layers/built_in.h"

namespace lockstep {
namespace {

/// Welford's running moments, which stay exact when the mean is far larger than the spread.
struct RunningMoments {
  explicit RunningMoments(int64_t features)
      : counts(features), means(features), variances(features) {}

  /// `kept` is sorted, and no axis in it is negative.
  void add(const Array& batch, const Axes& kept) {
    const Shape& shape = batch.shape();
    const Shape strides = strides_of(shape);
    const std::vector<double> values = batch.to_vector<double>();
    for (int64_t i = 0; i < batch.size(); ++i) {
      int64_t feature = 0;
      for (const int axis : kept) feature = feature * shape[axis] + i / strides[axis] % shape[axis];
      const double count = ++counts[feature];
      const double offset = values[i] - means[feature];
      means[feature] += offset / count;
      variances[feature] += (offset * (values[i] - means[feature]) - variances[feature]) / count;
    }
  }

  std::vector<double> counts, means, variances;
};

class NormalizationLayer : public Configured<NormalizationOptions> {
 public:
  explicit NormalizationLayer(const NormalizationOptions& options)
      : Configured("Normalization", options) {
    require(options.mean.has_value() == options.variance.has_value(),
            "Normalization: give both the mean and the variance, or neither");
  }

  void build(const std::vector<Shape>& shapes) override {
    kept_.clear();
    for (const int axis : options_.axis) kept_.push_back(normalize_axis(axis, shapes[0].rank()));
    std::sort(kept_.begin(), kept_.end());
    if (options_.mean) return;
    const Shape shape = sizes_along(shapes[0], kept_);
    mean_ = add_weight("mean", shape, {.initializer = "zeros", .trainable = false});
    variance_ = add_weight("variance", shape, {.initializer = "ones", .trainable = false});
    // Nothing reads it, but Keras's files hold it.
    add_weight("count", {}, {.initializer = "zeros", .trainable = false});
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    const Tensor x = cast(inputs, DType::Float32);
    const auto statistic = [&](const std::optional<Numbers>& given, const Variable& adapted) {
      return spread_along(given ? broadcast_to(constant(given->array.astype(DType::Float32)),
                                               sizes_along(x.shape(), kept_))
                                : adapted.read(),
                          x, kept_);
    };
    const Tensor center = statistic(options_.mean, mean_);
    const Tensor deviation = maximum(sqrt(statistic(options_.variance, variance_)), kKerasEpsilon);
    return cast(options_.invert ? center + x * deviation : (x - center) / deviation,
                compute_dtype());
  }

  bool passes_mask() const override { return true; }
  bool autocasts() const override { return false; }

  /// `handle` is the layer that holds this definition.
  void adapt(const Layer& handle, const Dataset& batches) {
    require(!options_.mean, "its options fix the mean and the variance");
    require(batches.size() != Dataset::kInfinite, "the data never ends; use take()");
    std::optional<RunningMoments> moments;
    for (const Element& batch : batches) {
      const Array& x = batch.x;
      handle.build({x.shape().with(0, kUnknown)});
      require(sizes_along(x.shape(), kept_) == mean_.shape(),
              "expected sizes {} along the axes [{}], got shape {}", mean_.shape(), join(kept_),
              x.shape());
      if (!moments) moments.emplace(mean_.shape().elements());
      moments->add(x, kept_);
    }
    if (!moments) fail("the data is empty");
    mean_.set_value(Array(moments->means, mean_.shape()));
    variance_.set_value(Array(moments->variances, mean_.shape()));
  }

 private:
  Axes kept_;
  Variable mean_, variance_;
};

class RescalingLayer : public Configured<RescalingOptions> {
 public:
  using Configured::Configured;

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    const auto traced = [&](const Numbers& numbers) {
      return constant(numbers.array.astype(compute_dtype()));
    };
    return cast(inputs, compute_dtype()) * traced(options_.scale) + traced(options_.offset);
  }

  bool passes_mask() const override { return true; }
};

}  // namespace

void NormalizationOptions::fields(Fields& field) {
  field("axis", axis);
  field("mean", mean);
  field("variance", variance, Rule::not_negative());
  field("invert", invert);
}

Normalization::Normalization(const Options& options) : Layer(NormalizationLayer(options)) {}

void Normalization::adapt(const Array& x) const {
  constexpr int64_t kRowsAtOnce = 256;
  adapt(Dataset::from_arrays(x).batch(kRowsAtOnce));
}

void Normalization::adapt(const Dataset& batches) const {
  with_context(text("adapting layer \"{}\"", name()),
               [&] { dynamic_cast<NormalizationLayer&>(definition()).adapt(*this, batches); });
}

void RescalingOptions::fields(Fields& field) {
  field("scale", scale);
  field("offset", offset);
}

Rescaling::Rescaling(const Options& options) : Layer(RescalingLayer("Rescaling", options)) {}

}  // namespace lockstep
