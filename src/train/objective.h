#pragma once

#include "lockstep/model.h"

namespace lockstep {

/// The compiled losses and metrics, matched to a model's outputs when the first step is traced.
class Objective {
 public:
  explicit Objective(const CompileOptions& options);

  /// The weighted sum of the losses; undefined if there are none. `names` may be empty.
  Tensor loss(const Batch& batch, const Tensors& predictions,
              const std::vector<std::string>& names);
  Logs metrics(const Batch& batch, const Tensors& predictions,
               const std::vector<std::string>& names, const Tensor& total_loss);

 private:
  struct Output {
    std::string name;
    Loss loss;
    double weight = 1;
    std::vector<Metric> metrics;
    std::vector<Metric> weighted_metrics;
    Mean mean_loss;
  };

  void match_outputs(const Tensors& predictions, std::vector<std::string> names);
  Tensor target_of(const Batch& batch, size_t index) const;
  Tensors weight_of(const Batch& batch, size_t index) const;
  Tensor loss_of(const Batch& batch, const Tensors& predictions, size_t index) const;

  CompileOptions options_;
  std::vector<Output> outputs_;
  Mean mean_loss_;
};

}  // namespace lockstep
