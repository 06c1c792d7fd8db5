#pragma once

#include "lockstep/losses.h"
#include "nn/catalog.h"
#include "nn/weighting.h"

namespace lockstep {

/// Every loss that a file can name.
const Catalog<Loss>& built_in_losses();

void reduction_field(Fields& field, std::string& reduction);

/// A loss of Keras's, whose `function` takes targets, predictions and the options.
template <class Options, class Function>
Loss built_in_loss(const std::string& class_name, const Options& options, Function function) {
  return Loss(
      [=](const Tensor& y_true, const Tensor& y_pred) { return function(y_true, y_pred, options); },
      options.reduction, describe_object("keras.losses", class_name, options));
}

}  // namespace lockstep
