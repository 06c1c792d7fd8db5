#include "nn/metrics/metric.h"

namespace lockstep {
namespace {

Tensor exact_matches(const Tensor& y_true, const Tensor& y_pred) {
  return equal(aligned_targets(y_true, y_pred), y_pred);
}

Tensor binary_matches(const Tensor& y_true, const Tensor& y_pred, double threshold) {
  return equal(aligned_targets(y_true, y_pred), y_pred > threshold);
}

/// Only the default threshold may be an oversight.
Tensor checked_binary_matches(const Tensor& y_true, const Tensor& y_pred, double threshold) {
  if (threshold == BinaryAccuracyOptions().threshold)
    expect_probabilities(y_pred, {y_pred.mask()}, "binary accuracy", "give it a threshold of 0");
  return binary_matches(y_true, y_pred, threshold);
}

/// The class of each one-hot or soft row.
Tensor one_label_each(const Tensor& y_true, const Tensor& y_pred) {
  const Tensor targets = aligned_targets(y_true, y_pred);
  const Tensor ones = sum(cast(equal(targets, 1), DType::Float32), {-1});
  refuse_where(logical_and(ones > 1, equal(ones, sum(abs(targets), {-1}))), {y_pred.mask()}, ones,
               "categorical accuracy needs one class in each row, but a row has {} labels. For "
               "several labels, use the metric binary_accuracy");
  return argmax(targets);
}

Tensor categorical_matches(const Tensor& y_true, const Tensor& y_pred) {
  return equal(one_label_each(y_true, y_pred), argmax(y_pred));
}

Tensor sparse_matches(const Tensor& y_true, const Tensor& y_pred) {
  return equal(aligned_labels(y_true, y_pred, -1), argmax(y_pred));
}

/// Ties count in the label's favour.
Tensor in_top_k(const Tensor& labels, const Tensor& y_pred, int k) {
  const Tensor is_label = one_hot(labels, y_pred.dim(-1), DType::Bool);
  const Tensor own = sum(where(is_label, y_pred, 0), {-1}, true);
  const Tensor ahead = sum(cast(logical_not(y_pred <= own), DType::Int32), {-1});
  return logical_and(any(is_label, {-1}), ahead < k);
}

}  // namespace

Tensor accuracy_by_shape(const Tensor& y_true, const Tensor& y_pred) {
  if (y_pred.rank() == 1 || y_pred.dim(-1) == 1) return binary_matches(y_true, y_pred, 0.5);
  const bool is_sparse = y_true.rank() < y_pred.rank() || y_true.dim(-1) == 1;
  return is_sparse ? sparse_matches(y_true, y_pred) : categorical_matches(y_true, y_pred);
}

void BinaryAccuracyOptions::fields(Fields& field) {
  field("threshold", threshold);
  metric_name_field(field, name);
}

BinaryAccuracy::BinaryAccuracy(const Options& options)
    : Metric(built_in_metric(
          "BinaryAccuracy", options,
          [threshold = options.threshold](const Tensor& y_true, const Tensor& y_pred) {
            return checked_binary_matches(y_true, y_pred, threshold);
          })) {}

CategoricalAccuracy::CategoricalAccuracy(const Options& options)
    : Metric(built_in_metric("CategoricalAccuracy", options, categorical_matches)) {}

SparseCategoricalAccuracy::SparseCategoricalAccuracy(const Options& options)
    : Metric(built_in_metric("SparseCategoricalAccuracy", options, sparse_matches)) {}

Accuracy::Accuracy(const Options& options)
    : Metric(built_in_metric("Accuracy", options, exact_matches)) {}

void TopKOptions::fields(Fields& field) {
  field("k", k, Rule::positive());
  metric_name_field(field, name);
}

TopKCategoricalAccuracy::TopKCategoricalAccuracy(const Options& options)
    : Metric(built_in_metric("TopKCategoricalAccuracy", options,
                             [k = options.k](const Tensor& y_true, const Tensor& y_pred) {
                               return in_top_k(one_label_each(y_true, y_pred), y_pred, k);
                             })) {}

SparseTopKCategoricalAccuracy::SparseTopKCategoricalAccuracy(const Options& options)
    : Metric(built_in_metric("SparseTopKCategoricalAccuracy", options,
                             [k = options.k](const Tensor& y_true, const Tensor& y_pred) {
                               return in_top_k(aligned_labels(y_true, y_pred, -1), y_pred, k);
                             })) {}

}  // namespace lockstep
