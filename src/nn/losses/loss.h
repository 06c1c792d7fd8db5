#pragma once

#include "lockstep/losses.h"
#include "nn/catalog.h"
#include "nn/weighting.h"

namespace lockstep {

/// Every loss that a file can name.
const Catalog<Loss>& built_in_losses();

void reduction_field(Fields& field, std::string& reduction);
/// An option that a file gives as a number, a list, a tensor, or null for an empty list.
void number_list_field(Fields& field, const char* key, std::vector<double>& values,
                       const Rule& rule);
Tensor float_list(const std::vector<double>& values);

/// A vector of zeros stays as it is.
Tensor with_unit_length(const Tensor& x, int axis);
/// An output of one axis is already one value for each example.
Tensor mean_within_examples(const Tensor& values, int axis = -1);

/// A loss of Keras's, whose `function` takes targets, predictions and the options.
template <class Options, class Function>
Loss built_in_loss(const std::string& class_name, const Options& options, Function function) {
  return Loss(
      [=](const Tensor& y_true, const Tensor& y_pred) { return function(y_true, y_pred, options); },
      options.reduction, describe_object("keras.losses", class_name, options));
}

/// The mean over the last axis of a function of each target and its prediction.
Loss elementwise_loss(const std::string& class_name, const LossOptions& options,
                      Tensor (*function)(const Tensor& y, const Tensor& p));

}  // namespace lockstep
