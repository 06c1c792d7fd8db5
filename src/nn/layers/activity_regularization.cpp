#include "nn/layers/built_in.h"

namespace lockstep {
namespace {

class ActivityRegularizationLayer : public Configured<ActivityRegularizationOptions> {
 public:
  using Configured::Configured;

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) override {
    const Tensor& x = inputs;
    add_loss(L1L2({.l1 = options_.l1, .l2 = options_.l2})(x) / x.dim(0));
    return x;
  }

  bool passes_mask() const override { return true; }
};

}  // namespace

void ActivityRegularizationOptions::fields(Fields& field) {
  field("l1", l1, Rule::not_negative());
  field("l2", l2, Rule::not_negative());
}

ActivityRegularization::ActivityRegularization(const Options& options)
    : Layer(ActivityRegularizationLayer("ActivityRegularization", options)) {}

}  // namespace lockstep
