#pragma once

#include <deque>
#include <unordered_map>

#include "graph/trace.h"
#include "runtime/finite_checks.h"
#include "runtime/prints.h"
#include "runtime/probe.h"
#include "runtime/state.h"

namespace lockstep {

/// What a fault code of a program stands for.
struct Check {
  /// "{}" stands for the offending value.
  std::string message;
  bool is_of_loss = false;

  std::string message_for(float value) const;
  bool operator==(const Check&) const = default;
};

/// A function as a program, with what is needed to run it.
struct TracedStep {
  Program program;
  std::vector<Variable> variables;
  std::vector<std::string> output_names;
  std::vector<Check> checks;
  std::optional<Probe> probe{};
  /// For each variable, whether the step changes it without taking its gradient.
  std::vector<bool> is_optimizer_state{};
};

/// Collects what a step does besides computing: the variables that it reads and assigns, its
/// checks and prints, and the losses that layers add. It is current on this thread for as long as
/// it lives. Outside a step, each thread has a lazy one, in which those things happen at once.
class StepContext {
 public:
  StepContext();
  ~StepContext();
  StepContext(const StepContext&) = delete;
  StepContext& operator=(const StepContext&) = delete;

  static StepContext& current();
  /// Null in a trace that is no step, such as that of a pass.
  static StepContext* find();
  bool is_lazy() const { return !trace_; }
  /// Tells the steps that a process traces apart.
  int64_t number() const { return number_; }

  Tensor add_feed(const Type& type);
  bool has_used(const Variable& variable) const { return use_of_.contains(&state_of(variable)); }
  /// Those used so far.
  std::vector<Variable> variables() const;
  /// The value at the start of the step, then each one assigned outside bodies.
  TensorList& versions_of(const Variable& variable);
  /// Its name, and the layer that first used it.
  std::string describe(const Variable& variable) const;
  void add_check(const Tensor& condition, const Tensor& values, Check check);
  void add_print(const std::string& label, const Tensor& value);
  TracedStep finish(const Logs& logs, bool finds_nans = false);

  /// What float32 variables are read as: the compute dtype of the layer that is being called.
  DType compute_dtype = DType::Float32;
  /// Pairs of a layer and a loss that it added.
  std::vector<std::pair<const void*, Tensor>> added_losses;
  FiniteChecks finite_checks;
  Prints prints;

 private:
  struct Lazy {};
  struct Use {
    Variable variable;
    TensorList versions;
    std::string layer;
  };

  explicit StepContext(Lazy /*tag*/) {}
  /// In a lazy context: writes what was printed, and throws if a check failed.
  static void settle();
  static Cell fault_cell(Tensor StepContext::*part, DType dtype);
  void add_probe(TracedStep& step, Graph graph, std::vector<std::string> labels,
                 bool finds_nans) const;

  std::optional<Trace::Session> trace_;
  StepContext* previous_ = nullptr;
  int64_t number_ = 0;
  std::deque<Use> uses_;
  std::unordered_map<const Variable::State*, Use*> use_of_;
  TensorList feeds_;
  std::vector<Check> checks_;
  /// Undefined before the first check.
  Tensor fault_code_;
  Tensor fault_value_;
};

}  // namespace lockstep
