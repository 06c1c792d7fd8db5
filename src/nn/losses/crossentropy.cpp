#include "lockstep/variable.h"
#include "nn/losses/loss.h"

// Probabilities are clipped before their logarithm, as Keras does on JAX and PyTorch.
namespace lockstep {
namespace {

Tensor clip_probabilities(const Tensor& p) { return clip(p, kKerasEpsilon, 1 - kKerasEpsilon); }

Tensor log_probabilities(const Tensor& y_pred, bool from_logits, int axis) {
  return from_logits ? log_softmax(y_pred, axis)
                     : log(clip_probabilities(y_pred / sum(y_pred, {axis}, true)));
}

Tensor binary_crossentropy(const Tensor& y_true, const Tensor& y_pred,
                           const CrossentropyOptions& options) {
  const Tensor targets = aligned_targets(y_true, y_pred) * (1 - options.label_smoothing) +
                         0.5 * options.label_smoothing;
  Tensor values;
  if (options.from_logits) {
    values = targets * softplus(-y_pred) + (1 - targets) * softplus(y_pred);
  } else {
    const Tensor p = clip_probabilities(y_pred);
    values = -(targets * log(p) + (1 - targets) * log(1 - p));
  }
  return values.rank() > 1 ? mean(values, {options.axis}) : values;
}

Tensor categorical_crossentropy(const Tensor& y_true, const Tensor& y_pred,
                                const CrossentropyOptions& options) {
  const auto classes = static_cast<double>(y_pred.dim(options.axis));
  const Tensor targets = aligned_targets(y_true, y_pred) * (1 - options.label_smoothing) +
                         options.label_smoothing / classes;
  return -sum(targets * log_probabilities(y_pred, options.from_logits, options.axis),
              {options.axis});
}

Tensor sparse_crossentropy(const Tensor& y_true, const Tensor& y_pred,
                           const SparseCategoricalCrossentropyOptions& options) {
  const int64_t classes = y_pred.dim(options.axis);
  Tensor labels = aligned_labels(y_true, y_pred, options.axis);
  Tensor counted;
  if (options.ignore_class) {
    counted = not_equal(labels, *options.ignore_class);
    labels = where(counted, labels, 0);
  }
  const Tensor in_use =
      y_pred.mask().defined() ? where(weights_for(labels, y_pred.mask()), labels, 0) : labels;
  check(logical_and(in_use >= 0, in_use < classes), in_use,
        text("the label {{}} is outside the range 0 to {} of the model's {} classes", classes - 1,
             classes));
  const Tensor logs =
      log_probabilities(moveaxis(y_pred, options.axis, -1), options.from_logits, -1);
  return (-sum(where(one_hot(labels, classes, DType::Bool), logs, 0), {-1})).with_mask(counted);
}

}  // namespace

void CrossentropyOptions::fields(Fields& field) {
  field("from_logits", from_logits);
  field("label_smoothing", label_smoothing, Rule::unit_interval());
  field("axis", axis);
  reduction_field(field, reduction);
}

void SparseCategoricalCrossentropyOptions::fields(Fields& field) {
  field("from_logits", from_logits);
  field("ignore_class", ignore_class);
  // Older Keras 3 lacks this option.
  if (field.reading() || axis != -1) field("axis", axis);
  reduction_field(field, reduction);
}

BinaryCrossentropy::BinaryCrossentropy(const Options& options)
    : Loss(built_in_loss("BinaryCrossentropy", options, binary_crossentropy)) {}

CategoricalCrossentropy::CategoricalCrossentropy(const Options& options)
    : Loss(built_in_loss("CategoricalCrossentropy", options, categorical_crossentropy)) {}

SparseCategoricalCrossentropy::SparseCategoricalCrossentropy(const Options& options)
    : Loss(built_in_loss("SparseCategoricalCrossentropy", options, sparse_crossentropy)) {}

}  // namespace lockstep
