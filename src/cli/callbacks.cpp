#include "cli/callbacks.h"

#include <climits>

namespace lockstep::cli {

std::vector<CallbackRef> make_callbacks(const CallbackArguments& arguments,
                                        const std::string& model_dir, const FitOptions& fit) {
  std::string monitor = arguments.monitor;
  if (monitor.empty())
    monitor = fit.validation_data.empty() && fit.validation_split == 0 ? "loss" : "val_loss";
  const int verbose = fit.verbose == 0 ? 0 : 1;

  std::vector<CallbackRef> callbacks;
  if (arguments.patience || arguments.restore_best) {
    callbacks.emplace_back(EarlyStopping({.monitor = monitor,
                                          .min_delta = arguments.min_delta,
                                          .patience = arguments.patience.value_or(INT_MAX),
                                          .verbose = verbose,
                                          .mode = arguments.mode,
                                          .restore_best_weights = arguments.restore_best}));
  }
  if (!arguments.save_best.empty()) {
    callbacks.emplace_back(ModelCheckpoint(
        arguments.save_best, {.monitor = monitor,
                              .save_best_only = true,
                              .save_weights_only = arguments.save_best.ends_with(".weights.h5"),
                              .mode = arguments.mode}));
  }
  if (!model_dir.empty()) {
    callbacks.emplace_back(TensorBoard(model_dir));
    callbacks.emplace_back(CSVLogger(model_dir + "/log.csv", {.append = fit.initial_epoch > 0}));
    callbacks.emplace_back(
        PlotCurves(model_dir + "/curves.svg", {.monitor = monitor, .mode = arguments.mode}));
  }
  return callbacks;
}

}  // namespace lockstep::cli
