#include <cmath>

#include "lockstep/variable.h"
#include "nn/losses/logits.h"
#include "nn/losses/loss.h"

// These use the logits wherever there are any. Other probabilities are clipped before their
// logarithm, as in Keras.
namespace lockstep {
namespace {

Tensor clip_probabilities(const Tensor& p) { return clip(p, kKerasEpsilon, 1 - kKerasEpsilon); }

Tensor log_probabilities(const Tensor& y_pred, bool from_logits, int axis) {
  const Tensor logits = from_logits ? y_pred : class_logits_behind(y_pred, axis);
  return logits.defined() ? log_softmax(logits, axis)
                          : log(clip_probabilities(y_pred / sum(y_pred, {axis}, true)));
}

/// A class that a model rules out has a logit of -inf, and costs nothing unless it is a target.
Tensor weighted_logs(const Tensor& targets, const Tensor& logs) {
  return targets * where(logical_and(equal(targets, 0), equal(logs, -INFINITY)), 0, logs);
}

Tensor smoothed_targets(const Tensor& y_true, const Tensor& y_pred, double smoothing,
                        int64_t classes) {
  return aligned_targets(y_true, y_pred) * (1 - smoothing) +
         smoothing / static_cast<double>(classes);
}

Tensor binary_targets(const Tensor& y_true, const Tensor& y_pred, double smoothing) {
  expect_binary_labels(aligned_targets(y_true, y_pred), {y_pred.mask(), y_true.mask()});
  return smoothed_targets(y_true, y_pred, smoothing, 2);
}

Tensor binary_surprise(const Tensor& targets, const Tensor& y_pred, bool from_logits) {
  if (const Tensor logits = from_logits ? y_pred : log_odds_behind(y_pred); logits.defined())
    return targets * softplus(-logits) + (1 - targets) * softplus(logits);
  const Tensor p = clip_probabilities(y_pred);
  return -(targets * log(p) + (1 - targets) * log(1 - p));
}

Tensor binary_crossentropy(const Tensor& y_true, const Tensor& y_pred,
                           const CrossentropyOptions& options) {
  const Tensor targets = binary_targets(y_true, y_pred, options.label_smoothing);
  return mean_within_examples(binary_surprise(targets, y_pred, options.from_logits), options.axis);
}

Tensor categorical_crossentropy(const Tensor& y_true, const Tensor& y_pred,
                                const CrossentropyOptions& options) {
  const Tensor targets =
      smoothed_targets(y_true, y_pred, options.label_smoothing, y_pred.dim(options.axis));
  return -sum(weighted_logs(targets, log_probabilities(y_pred, options.from_logits, options.axis)),
              {options.axis});
}

/// The floor keeps the gradient finite for a certain prediction and a gamma below 1.
Tensor focal_factor(const Tensor& doubt, double gamma) {
  return gamma == 2 ? square(doubt) : pow(maximum(doubt, 1e-30), gamma);
}

Tensor binary_focal(const Tensor& y_true, const Tensor& y_pred,
                    const BinaryFocalCrossentropyOptions& options) {
  const Tensor targets = binary_targets(y_true, y_pred, options.label_smoothing);
  const Tensor p = options.from_logits ? sigmoid(y_pred) : y_pred;
  const Tensor doubt = targets * (1 - p) + (1 - targets) * p;
  Tensor values =
      focal_factor(doubt, options.gamma) * binary_surprise(targets, y_pred, options.from_logits);
  if (options.apply_class_balancing)
    values = values * (targets * options.alpha + (1 - targets) * (1 - options.alpha));
  return mean_within_examples(values, options.axis);
}

Tensor categorical_focal(const Tensor& y_true, const Tensor& y_pred,
                         const CategoricalFocalCrossentropyOptions& options) {
  const int64_t classes = y_pred.dim(options.axis);
  require(options.alpha.size() == 1 || std::ssize(options.alpha) == classes,
          "alpha has {} values, but there are {} classes", options.alpha.size(), classes);
  const Tensor targets = smoothed_targets(y_true, y_pred, options.label_smoothing, classes);
  const Tensor logs = log_probabilities(y_pred, options.from_logits, options.axis);
  const Tensor values = focal_factor(-expm1(logs), options.gamma) * weighted_logs(targets, logs);
  return -sum(moveaxis(values, options.axis, -1) * cast(float_list(options.alpha), logs.dtype()),
              {-1});
}

Tensor kl_divergence(const Tensor& y_true, const Tensor& y_pred, const LossOptions& /*options*/) {
  const Tensor targets = clip(aligned_targets(y_true, y_pred), kKerasEpsilon, 1);
  Tensor logs = log(clip(y_pred, kKerasEpsilon, 1));
  if (const Tensor exact = log_behind(y_pred); exact.defined())
    logs = where(targets > kKerasEpsilon, exact, maximum(exact, std::log(kKerasEpsilon)));
  const Tensor values = targets * (log(targets) - logs);
  return values.rank() > 1 ? sum(values, {-1}) : values;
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
  if (is_float(in_use.dtype()))
    check(equal(in_use, floor(in_use)), in_use, "the label {} is not the number of a class");
  const Tensor logs =
      log_probabilities(moveaxis(y_pred, options.axis, -1), options.from_logits, -1);
  Tensor values = -sum(where(one_hot(labels, classes, DType::Bool), logs, 0), {-1});
  if (const double smoothing = options.label_smoothing; smoothing > 0)
    values = (1 - smoothing) * values - smoothing * mean(logs, {-1});
  return values.with_mask(counted);
}

template <class Options>
void crossentropy_fields(Fields& field, Options& options) {
  field("from_logits", options.from_logits);
  field("label_smoothing", options.label_smoothing, Rule::unit_interval());
  field("axis", options.axis);
  reduction_field(field, options.reduction);
}

}  // namespace

void CrossentropyOptions::fields(Fields& field) { crossentropy_fields(field, *this); }

void BinaryFocalCrossentropyOptions::fields(Fields& field) {
  crossentropy_fields(field, *this);
  field("apply_class_balancing", apply_class_balancing);
  field("alpha", alpha, Rule::not_negative());
  field("gamma", gamma, Rule::not_negative());
}

void CategoricalFocalCrossentropyOptions::fields(Fields& field) {
  crossentropy_fields(field, *this);
  number_list_field(field, "alpha", alpha, Rule::not_negative());
  field("gamma", gamma, Rule::not_negative());
}

void SparseCategoricalCrossentropyOptions::fields(Fields& field) {
  field("from_logits", from_logits);
  field("ignore_class", ignore_class);
  // Older Keras 3 lacks these options.
  if (field.reading() || axis != -1) field("axis", axis);
  if (field.reading() || label_smoothing != 0)
    field("label_smoothing", label_smoothing, Rule::unit_interval());
  reduction_field(field, reduction);
}

BinaryCrossentropy::BinaryCrossentropy(const Options& options)
    : Loss(built_in_loss("BinaryCrossentropy", options, binary_crossentropy)) {}

CategoricalCrossentropy::CategoricalCrossentropy(const Options& options)
    : Loss(built_in_loss("CategoricalCrossentropy", options, categorical_crossentropy)) {}

SparseCategoricalCrossentropy::SparseCategoricalCrossentropy(const Options& options)
    : Loss(built_in_loss("SparseCategoricalCrossentropy", options, sparse_crossentropy)) {}

BinaryFocalCrossentropy::BinaryFocalCrossentropy(const Options& options)
    : Loss(built_in_loss("BinaryFocalCrossentropy", options, binary_focal)) {}

CategoricalFocalCrossentropy::CategoricalFocalCrossentropy(const Options& options)
    : Loss(built_in_loss("CategoricalFocalCrossentropy", options, categorical_focal)) {}

KLDivergence::KLDivergence(const Options& options)
    : Loss(built_in_loss("KLDivergence", options, kl_divergence)) {}

}  // namespace lockstep
