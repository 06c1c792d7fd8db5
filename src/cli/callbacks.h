#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/lockstep.h"

namespace lockstep::cli {

struct CallbackArguments {
  /// By default, the loss of validation if there is any, else that of training.
  std::string monitor;
  std::string mode = "auto";
  double min_delta = 0;
  std::optional<int> patience;
  bool restore_best = false;
  std::string save_best;
};

/// The callbacks that the arguments ask for, and the summaries of `model_dir` unless it is empty.
std::vector<CallbackRef> make_callbacks(const CallbackArguments& arguments,
                                        const std::string& model_dir, const FitOptions& fit);

}  // namespace lockstep::cli
