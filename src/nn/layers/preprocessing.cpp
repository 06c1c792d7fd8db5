#include <cmath>

#include "nn/adaptable.h"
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

class NormalizationLayer : public Configured<NormalizationOptions>, public Adaptable {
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

  // Keras's files do not say, but no data leaves every mean at 0 and every variance at 1.
  bool is_adapted() const override {
    const auto is_all = [](const Variable& variable, float first) {
      return std::ranges::all_of(variable.value().to_vector(), [&](float x) { return x == first; });
    };
    return options_.mean || has_adapted_ ||
           (mean_.defined() && !(is_all(mean_, 0) && is_all(variance_, 1)));
  }
  bool starts_as_identity() const override { return true; }

  std::unique_ptr<Adaptation> start_adapting() override {
    require(!options_.mean, "its options fix the mean and the variance");
    return std::make_unique<Moments>(*this);
  }

 private:
  class Moments : public Adaptation {
   public:
    explicit Moments(NormalizationLayer& layer)
        : layer_(layer), shape_(layer.mean_.shape()), moments_(shape_.elements()) {}

    void add(const Array& batch) override {
      require(sizes_along(batch.shape(), layer_.kept_) == shape_,
              "expected sizes {} along the axes [{}], got shape {}", shape_, join(layer_.kept_),
              batch.shape());
      moments_.add(batch, layer_.kept_);
    }

    std::string finish() override {
      for (const double mean : moments_.means)
        require(std::isfinite(mean), "its input holds NaN or inf");
      layer_.mean_.set_value(Array(moments_.means, shape_));
      layer_.variance_.set_value(Array(moments_.variances, shape_));
      layer_.has_adapted_ = true;
      if (shape_.elements() > 1)
        return text("the means and variances of {} features", shape_.elements());
      return text("mean {:.6g}, variance {:.6g}", moments_.means[0], moments_.variances[0]);
    }

   private:
    NormalizationLayer& layer_;
    Shape shape_;
    RunningMoments moments_;
  };

  bool has_adapted_ = false;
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

void Normalization::adapt(const Array& x) const { adapt_layer(*this, x); }

void Normalization::adapt(const Dataset& batches) const { adapt_layer(*this, batches); }

void RescalingOptions::fields(Fields& field) {
  field("scale", scale);
  field("offset", offset);
}

Rescaling::Rescaling(const Options& options) : Layer(RescalingLayer("Rescaling", options)) {}

}  // namespace lockstep
