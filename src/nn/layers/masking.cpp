#include "nn/layers/built_in.h"

// Layers that leave the valid values as they are.
namespace lockstep {
namespace {

Tensor mask_steps(const Tensor& x, const MaskingOptions& options) {
  const Tensor valid = any(not_equal(x, options.mask_value), {-1}, true);
  return where(valid, x, 0).with_mask(squeeze(valid, -1));
}

Tensor unchanged(const Tensor& x, const NameOptions& /*options*/) { return x; }

}  // namespace

void MaskingOptions::fields(Fields& field) { field("mask_value", mask_value); }

Masking::Masking(const Options& options)
    : Layer(Stateless<Options>("Masking", options, mask_steps, /*passes_mask=*/true)) {}
Identity::Identity(const Options& options)
    : Layer(Stateless<Options>("Identity", options, unchanged, /*passes_mask=*/true)) {}

}  // namespace lockstep
