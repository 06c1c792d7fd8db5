#include "nn/activations.h"
#include "nn/layers/affine.h"

// Normalizations that treat each example alone.
namespace lockstep {
namespace {

class LayerNormalizationLayer : public Affine<LayerNormalizationOptions> {
 public:
  using Affine::Affine;

  void build(const std::vector<Shape>& shapes) override {
    require(!options_.axis.empty(), "option \"axis\" is empty");
    add_gamma_and_beta(sizes_along(shapes[0], options_.axis),
                       options_.scale || options_.rms_scaling,
                       options_.center && !options_.rms_scaling);
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    const Tensor x = cast(inputs, DType::Float32);
    const Normalized row = normalize(x, options_.axis, options_.epsilon);
    return scale_and_shift(
        options_.rms_scaling ? x * rsqrt(row.variance + options_.epsilon) : row.value,
        options_.axis);
  }
};

class GroupNormalizationLayer : public Affine<GroupNormalizationOptions> {
 public:
  using Affine::Affine;

  void build(const std::vector<Shape>& shapes) override {
    require(normalize_axis(options_.axis, shapes[0].rank()) > 0, "it cannot group the batch axis");
    add_gamma_and_beta({shapes[0].dim(options_.axis)});
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    const Tensor x = cast(inputs, DType::Float32);
    const int axis = normalize_axis(options_.axis, x.rank());
    const int64_t channels = x.dim(axis);
    const int64_t groups = options_.groups == -1 ? channels : options_.groups;
    require(groups > 0 && channels % groups == 0, "{} groups do not divide the {} channels", groups,
            channels);
    Shape grouped = x.shape().with(axis, channels / groups);
    grouped.insert(grouped.begin() + axis, groups);
    Axes within;
    for (int other = 1; other < grouped.rank(); ++other) {
      if (other != axis) within.push_back(other);
    }
    const Tensor y = normalize(reshape(x, grouped), within, options_.epsilon).value;
    return scale_and_shift(reshape(y, x.shape()), {axis});
  }
};

class RmsNormalizationLayer : public Configured<RMSNormalizationOptions> {
 public:
  explicit RmsNormalizationLayer(const RMSNormalizationOptions& options)
      : Configured("RMSNormalization", options) {
    state_of(*this).input_names = {"x"};
  }

  void build(const std::vector<Shape>& shapes) override {
    require(!options_.axis.empty(), "option \"axis\" is empty");
    scale_ = add_weight("scale", sizes_along(shapes[0], options_.axis), {"ones"});
  }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    const Tensor x = cast(inputs, DType::Float32);
    const Tensor y = x * rsqrt(mean(square(x), options_.axis, true) + options_.epsilon);
    return cast(y * spread_along(scale_, x, options_.axis), compute_dtype());
  }

  bool autocasts() const override { return false; }

 private:
  Variable scale_;
};

Tensor to_unit_length(const Tensor& x, const UnitNormalizationOptions& options) {
  return unit_length(x, options.axis, 1e-12);
}

}  // namespace

void LayerNormalizationOptions::fields(Fields& field) {
  affine_fields(field, *this);
  field("rms_scaling", rms_scaling);
}

void GroupNormalizationOptions::fields(Fields& field) {
  field("groups", groups, {.minimum = -1});
  affine_fields(field, *this);
}

void RMSNormalizationOptions::fields(Fields& field) {
  field("axis", axis);
  field("epsilon", epsilon, Rule::not_negative());
}

void UnitNormalizationOptions::fields(Fields& field) { field("axis", axis); }

LayerNormalization::LayerNormalization(const Options& options)
    : Layer(LayerNormalizationLayer("LayerNormalization", options)) {}
GroupNormalization::GroupNormalization(const Options& options)
    : Layer(GroupNormalizationLayer("GroupNormalization", options)) {}
RMSNormalization::RMSNormalization(const Options& options)
    : Layer(RmsNormalizationLayer(options)) {}
UnitNormalization::UnitNormalization(const Options& options)
    : Layer(
          Stateless<Options>("UnitNormalization", options, to_unit_length, /*passes_mask=*/true)) {}

}  // namespace lockstep
