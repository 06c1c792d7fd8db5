#pragma once

#include "nn/layers/spatial.h"

namespace lockstep {

/// A layer that changes images at random, in training only.
template <class Options>
class RandomImageLayer : public Configured<Options> {
 public:
  RandomImageLayer(const std::string& class_name, const Options& options)
      : Configured<Options>(class_name, options) {
    state_of(*this).running_state = random_.variables();
  }

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    const DType dtype = this->compute_dtype();
    return with_channels_last(cast(inputs, dtype), this->options_, [&](const Tensor& images) {
      expect_spatial<Size2>(images.shape());
      return cast(options.training ? augment(images) : outside_training(images), dtype);
    });
  }

 protected:
  // Images are (batch, height, width, channels).
  virtual Tensor augment(const Tensor& images) const = 0;
  virtual Tensor outside_training(const Tensor& images) const { return images; }

  /// A number for each image, with `rank` axes.
  Tensor draw(const Tensor& images, Interval range, int rank) const {
    const Shape shape = Shape(rank, 1).with(0, images.dim(0));
    return range.low + random_.uniform(shape) * (range.high - range.low);
  }

  RandomStream random_{this->options_.seed};
};

}  // namespace lockstep
