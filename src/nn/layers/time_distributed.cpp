#include "nn/layers/built_in.h"

namespace lockstep {
namespace {

Layer layer_to_distribute(const TimeDistributedOptions& options) {
  if (!options.layer) fail("TimeDistributed needs the option \"layer\"");
  return *options.layer;
}

class TimeDistributedLayer : public BuiltIn {
 public:
  explicit TimeDistributedLayer(const TimeDistributedOptions& options)
      : BuiltIn("TimeDistributed", options.name),
        inner_(add_layer("layer", layer_to_distribute(options))) {}

  Config config() const override { return Fields::write(TimeDistributedOptions{inner_}); }

  void build(const std::vector<Shape>& shapes) override {
    const Shape& shape = shapes[0];
    require(shape.rank() >= 3, "expected input of shape (batch, time, ...), got {}", shape);
    inner_.build({Shape{shape[0]} + shape.axes(2, shape.rank())});
  }

  Tensors call(const Tensors& inputs, const CallOptions& options) override {
    const Tensor& x = inputs;
    if (!sees_whole_batch(options.training)) {
      const Tensor y = apply(x, options);
      return reshape(y, x.shape().axes(0, 2) + y.shape().axes(1, y.rank()));
    }
    std::vector<Tensor> steps;
    for (int64_t t = 0; t < x.dim(1); ++t) {
      const Tensor mask = x.mask().defined() ? slice(x.mask(), 1, t, t + 1) : Tensor();
      steps.push_back(apply(slice(x, 1, t, t + 1).with_mask(mask), options));
    }
    return stack(steps, 1);
  }

  bool passes_mask() const override { return true; }

 private:
  /// Keras calls the layer once for each step. That differs from one call on all steps only where
  /// something is averaged over the batch.
  bool sees_whole_batch(bool training) const {
    const std::vector<Layer> layers = flatten_layers(inner_);
    return std::any_of(layers.begin(), layers.end(), [&](const Layer& layer) {
      return (training && layer.trainable() && layer.class_name() == "BatchNormalization") ||
             layer.class_name() == "ActivityRegularization" ||
             (layer != inner_ && state_of(layer.definition()).activity_regularizer);
    });
  }

  /// As in Keras, the definition is called directly, without its own activity regularizer.
  Tensor apply(const Tensor& x, const CallOptions& options) const {
    const auto as_rows = [](const Tensor& steps) {
      return reshape(steps, Shape{-1} + steps.shape().axes(2, steps.rank()));
    };
    const Tensor rows = as_rows(x).with_mask(x.mask().defined() ? as_rows(x.mask()) : Tensor());
    return inner_.definition().call(rows, {.training = options.training});
  }

  Layer inner_;
};

}  // namespace

void TimeDistributedOptions::fields(Fields& field) { field("layer", layer); }

TimeDistributed::TimeDistributed(const Options& options) : Layer(TimeDistributedLayer(options)) {}

}  // namespace lockstep
