#include <numeric>

#include "nn/metrics/metric.h"

namespace lockstep {
namespace {

/// For each class, the weight of its intersection and of its union. Both operands hold class
/// numbers, and `predicted` carries the mask.
std::vector<Tensor> iou_totals(const Tensor& labels, const Tensor& predicted,
                               const Tensor& sample_weight, const IoUOptions& options) {
  const auto is_class = [&](const Tensor& x) {
    return logical_and(x >= 0, x < options.num_classes);
  };
  Tensor counts = logical_and(is_class(labels), is_class(predicted));
  if (options.ignore_class) counts = logical_and(counts, not_equal(labels, *options.ignore_class));
  const Tensor given = masked_weights(predicted, sample_weight);
  refuse_where(not_equal(predicted, floor(predicted)), {given}, predicted,
               "IoU needs class numbers, but the model gave {}. For a score for each class, use "
               "sparse_y_pred=False, and for one probability, BinaryIoU");
  refuse_where(not_equal(labels, floor(labels)), {given}, labels,
               "IoU needs class numbers, but got the label {}");
  const Tensor weights = expand_dims(where(counts, given, 0), -1);
  const Tensor classes = arange(options.num_classes, DType::Float32);
  const Tensor is_true = equal(expand_dims(labels, -1), classes);
  const Tensor is_predicted = equal(expand_dims(predicted, -1), classes);
  Axes positions(labels.rank());
  std::iota(positions.begin(), positions.end(), 0);
  return {sum(where(logical_and(is_true, is_predicted), weights, 0), positions),
          sum(where(logical_or(is_true, is_predicted), weights, 0), positions)};
}

/// No `target_class_ids` means all.
Tensor iou_result(std::vector<Tensor> totals, const IoUOptions& options) {
  for (Tensor& total : totals) {
    if (!options.target_class_ids.empty())
      total = take(total, constant(Array(options.target_class_ids)));
  }
  const Tensor occurs = cast(totals[1] > 1e-9, DType::Float32);
  return sum(occurs * totals[0] / (totals[1] + kKerasEpsilon)) / (sum(occurs) + kKerasEpsilon);
}

Tensor predicted_classes(const Tensor& y_pred, const IoUOptions& options) {
  if (options.sparse_y_pred) return cast(y_pred, DType::Float32).with_mask(y_pred.mask());
  require(y_pred.rank() > 1 && y_pred.dim(options.axis) > 1,
          "expected a score for each class along axis {}, got shape {}. For one probability, use "
          "BinaryIoU",
          options.axis, y_pred.shape());
  return cast(argmax(y_pred, options.axis), DType::Float32).with_mask(y_pred.mask());
}

MetricFormula iou_formula(const IoUOptions& options, std::optional<double> threshold = {}) {
  const auto totals = [=](const Tensor& y_true, const Tensor& y_pred, const Tensor& weight) {
    Tensor predicted = predicted_classes(y_pred, options);
    if (threshold == 0.5)
      expect_probabilities(y_pred, {masked_weights(predicted, weight)}, "BinaryIoU",
                           "give a threshold of 0");
    if (threshold)
      predicted = cast(predicted >= *threshold, DType::Float32).with_mask(y_pred.mask());
    Tensor labels = y_true;
    if (!options.sparse_y_true) {
      labels =
          argmax(options.sparse_y_pred ? y_true : aligned_targets(y_true, y_pred), options.axis);
    } else if (!options.sparse_y_pred) {
      labels = aligned_labels(y_true, y_pred, options.axis);
    }
    require(labels.shape().elements() == predicted.shape().elements(),
            "the labels have shape {}, but the model's output has shape {}. For a score for each "
            "class, use sparse_y_pred=False",
            y_true.shape(), y_pred.shape());
    return iou_totals(aligned_targets(labels, predicted), predicted, weight, options);
  };
  return {totals, [=](const std::vector<Tensor>& sums) { return iou_result(sums, options); }};
}

void target_classes_field(Fields& field, std::vector<int>& ids, int classes) {
  field("target_class_ids", ids, {.minimum = 0, .maximum = classes - 1.0});
  require(!ids.empty(), "option \"target_class_ids\" is empty");
}

template <class Options>
void iou_fields(Fields& field, Options& options) {
  field("num_classes", options.num_classes, Rule::positive());
  if constexpr (requires { options.target_class_ids; })
    target_classes_field(field, options.target_class_ids, options.num_classes);
  field("ignore_class", options.ignore_class);
  if constexpr (requires { options.sparse_y_true; }) field("sparse_y_true", options.sparse_y_true);
  field("sparse_y_pred", options.sparse_y_pred);
  field("axis", options.axis);
  metric_name_field(field, options.name);
}

}  // namespace

void IoUOptions::fields(Fields& field) { iou_fields(field, *this); }
void MeanIoUOptions::fields(Fields& field) { iou_fields(field, *this); }
void OneHotIoUOptions::fields(Fields& field) { iou_fields(field, *this); }
void OneHotMeanIoUOptions::fields(Fields& field) { iou_fields(field, *this); }

void BinaryIoUOptions::fields(Fields& field) {
  target_classes_field(field, target_class_ids, 2);
  field("threshold", threshold);
  metric_name_field(field, name);
}

IoU::IoU(const Options& options) : Metric(built_in_metric("IoU", options, iou_formula(options))) {}

MeanIoU::MeanIoU(const Options& options)
    : Metric(built_in_metric("MeanIoU", options,
                             iou_formula({options.num_classes,
                                          {},
                                          options.ignore_class,
                                          options.sparse_y_true,
                                          options.sparse_y_pred,
                                          options.axis}))) {}

OneHotIoU::OneHotIoU(const Options& options)
    : Metric(built_in_metric(
          "OneHotIoU", options,
          iou_formula({options.num_classes, options.target_class_ids, options.ignore_class, false,
                       options.sparse_y_pred, options.axis}))) {}

OneHotMeanIoU::OneHotMeanIoU(const Options& options)
    : Metric(built_in_metric("OneHotMeanIoU", options,
                             iou_formula({options.num_classes,
                                          {},
                                          options.ignore_class,
                                          false,
                                          options.sparse_y_pred,
                                          options.axis}))) {}

BinaryIoU::BinaryIoU(const Options& options)
    : Metric(built_in_metric("BinaryIoU", options,
                             iou_formula({2, options.target_class_ids}, options.threshold))) {}

}  // namespace lockstep
