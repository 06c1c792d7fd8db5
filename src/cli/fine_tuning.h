#pragma once

#include <string>
#include <vector>

#include "cli/data.h"

namespace lockstep::cli {

struct FineTuningArguments {
  struct Change {
    std::string pattern;
    bool freezes;
  };

  /// In the order of the command.
  std::vector<Change> changes;
  std::vector<std::string> class_weight;
};

void add_fine_tuning_options(CLI::App& command, FineTuningArguments& arguments);
/// --freeze and --unfreeze.
void change_frozen_layers(const FineTuningArguments& arguments, const Model& model);
/// --class-weight. Balancing is left to `fit` where `data` has no pass of its own.
void set_class_weight(const FineTuningArguments& arguments, const Model& model,
                      const DataNames& names, const TrainingData& data, FitOptions& options);
/// Adapts the layers that never were, and says so. That too may be left to `fit`.
void adapt_model(const Model& model, const TrainingData& data);

}  // namespace lockstep::cli
