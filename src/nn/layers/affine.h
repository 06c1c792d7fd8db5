#pragma once

#include "nn/layers/built_in.h"

namespace lockstep {

/// A normalization that computes in float32, and ends with a learned scale and shift.
template <class Options>
class Affine : public Configured<Options> {
 public:
  using Configured<Options>::Configured;

  bool passes_mask() const override { return true; }
  bool autocasts() const override { return false; }

 protected:
  void add_gamma_and_beta(const Shape& shape) {
    add_gamma_and_beta(shape, this->options_.scale, this->options_.center);
  }

  void add_gamma_and_beta(const Shape& shape, bool scale, bool center) {
    const Options& o = this->options_;
    if (scale)
      gamma_ = this->add_weight("gamma", shape,
                                {o.gamma_initializer, o.gamma_regularizer, o.gamma_constraint});
    if (center)
      beta_ = this->add_weight("beta", shape,
                               {o.beta_initializer, o.beta_regularizer, o.beta_constraint});
  }

  Tensor scale_and_shift(Tensor y, const Axes& axes) const {
    if (gamma_.defined()) y = y * spread_along(gamma_, y, axes);
    if (beta_.defined()) y = y + spread_along(beta_, y, axes);
    return cast(y, this->compute_dtype());
  }

 private:
  Variable gamma_, beta_;
};

template <class Options>
void affine_fields(Fields& field, Options& options) {
  field("axis", options.axis);
  field("epsilon", options.epsilon, Rule::not_negative());
  field("center", options.center);
  field("scale", options.scale);
  weight_fields(field, "beta", options.beta_initializer, options.beta_regularizer,
                options.beta_constraint);
  weight_fields(field, "gamma", options.gamma_initializer, options.gamma_regularizer,
                options.gamma_constraint);
}

}  // namespace lockstep
