#include "nn/layers/affine.h"

namespace lockstep {
namespace {

class BatchNormalizationLayer : public Affine<BatchNormalizationOptions> {
 public:
  using Affine::Affine;

  void build(const std::vector<Shape>& shapes) override {
    const Shape shape{shapes[0].dim(options_.axis)};
    add_gamma_and_beta(shape);
    mean_ = add_weight("moving_mean", shape,
                       {.initializer = options_.moving_mean_initializer, .trainable = false});
    variance_ =
        add_weight("moving_variance", shape,
                   {.initializer = options_.moving_variance_initializer, .trainable = false});
  }

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    const Tensor x = cast(inputs, DType::Float32);
    const int64_t features = mean_.shape()[0];
    require(x.rank() >= 2 && x.dim(options_.axis) == features,
            "expected {} features on axis {}, got shape {}", features, options_.axis, x.shape());
    const auto along_axis = [&](const Tensor& vector) {
      return spread_along(vector, x, {options_.axis});
    };
    Tensor y;
    if (options.training && trainable()) {
      const Normalized batch = normalize_batch(x, inputs.single().mask());
      move_towards(mean_, batch.mean);
      move_towards(variance_, batch.variance);
      y = batch.value;
    } else {
      y = (x - along_axis(mean_)) * along_axis(rsqrt(variance_ + options_.epsilon));
    }
    return scale_and_shift(y, {options_.axis});
  }

 private:
  Normalized normalize_batch(const Tensor& x, const Tensor& mask) const {
    Axes others;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axis != normalize_axis(options_.axis, x.rank())) others.push_back(axis);
    }
    if (!mask.defined()) return normalize(x, others, options_.epsilon);
    const Tensor valid = broadcast_to(expand_dims(mask, -1), x.shape());
    const Tensor count = sum(cast(valid, x.dtype()), others, true) + kKerasEpsilon;
    const Tensor average = sum(where(valid, x, 0), others, true) / count;
    const Tensor variance = sum(square(where(valid, x - average, 0)), others, true) / count;
    return {(x - average) * rsqrt(variance + options_.epsilon), average, variance};
  }

  void move_towards(const Variable& moving, const Tensor& current) const {
    moving.assign(moving * options_.momentum +
                  reshape(current, moving.shape()) * (1 - options_.momentum));
  }

  Variable mean_, variance_;
};

}  // namespace

void BatchNormalizationOptions::fields(Fields& field) {
  affine_fields(field, *this);
  field("momentum", momentum, Rule::unit_interval());
  field("moving_mean_initializer", moving_mean_initializer);
  field("moving_variance_initializer", moving_variance_initializer);
  field.ignore({"synchronized", "renorm_momentum"});
}

BatchNormalization::BatchNormalization(const Options& options)
    : Layer(BatchNormalizationLayer("BatchNormalization", options)) {}

}  // namespace lockstep
