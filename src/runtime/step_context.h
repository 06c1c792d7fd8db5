#pragma once

#include <deque>
#include <unordered_map>

#include "graph/trace.h"
#include "runtime/finite_checks.h"
#include "runtime/state.h"

namespace lockstep {

/// What a fault code of a program stands for.
struct Check {
  /// "{}" stands for the offending value.
  std::string message;
  bool is_of_loss = false;
};

/// A function as a program, with what is needed to run it.
struct TracedStep {
  Program program;
  std::vector<Variable> variables;
  std::vector<std::string> output_names;
  std::vector<Check> checks;
};

/// Collects what a step does besides computing: the variables that it reads and assigns, its
/// checks, and the losses that layers add. It is current on this thread for as long as it lives.
class StepContext {
 public:
  StepContext();
  ~StepContext();
  StepContext(const StepContext&) = delete;
  StepContext& operator=(const StepContext&) = delete;

  static StepContext& current();

  Tensor add_feed(const Type& type);
  /// The value at the start of the step, then each one assigned.
  TensorList& versions_of(const Variable& variable);
  /// Its name, and the layer that first used it.
  std::string describe(const Variable& variable);
  void add_check(const Tensor& condition, const Tensor& values, Check check);
  void expect_outside_loop(std::string_view action) const;
  TracedStep finish(const Logs& logs);

  /// What float variables are read as: the compute dtype of the layer that is being called.
  DType compute_dtype = DType::Float32;
  /// Pairs of a layer and a loss that it added.
  std::vector<std::pair<const void*, Tensor>> added_losses;
  FiniteChecks finite_checks;

 private:
  struct Use {
    Variable variable;
    TensorList versions;
    std::string layer;
  };

  Trace::Session trace_;
  StepContext* previous_;
  std::deque<Use> uses_;
  std::unordered_map<const Variable::State*, Use*> use_of_;
  TensorList feeds_;
  std::vector<Check> checks_;
  Tensor fault_code_;
  Tensor fault_value_;
};

}  // namespace lockstep
