#include "runtime/step_context.h"

#include <cmath>

#include "core/fail.h"
#include "graph/passes/passes.h"
#include "lockstep/ops.h"

namespace lockstep {
namespace {

thread_local StepContext* current_context = nullptr;

}  // namespace

StepContext::StepContext()
    : previous_(current_context), fault_code_(zeros({}, DType::Int32)), fault_value_(zeros({})) {
  current_context = this;
}

StepContext::~StepContext() { current_context = previous_; }

StepContext& StepContext::current() {
  Trace::current();
  require(current_context != nullptr, "variables can be used only inside a traced step");
  return *current_context;
}

Tensor StepContext::add_feed(const Type& type) {
  return feeds_.emplace_back(trace_->parameter(type));
}

TensorList& StepContext::versions_of(const Variable& variable) {
  Use*& use = use_of_[&variable.state()];
  if (use == nullptr)
    use = &uses_.emplace_back(
        Use{variable, {trace_->parameter(variable.state().type)}, Trace::current().scope()});
  return use->versions;
}

std::string StepContext::describe(const Variable& variable) {
  versions_of(variable);
  const std::string& layer = use_of_[&variable.state()]->layer;
  return layer.empty() ? text("\"{}\"", variable.name())
                       : text("\"{}\" in layer \"{}\"", variable.name(), layer);
}

void StepContext::expect_outside_loop(std::string_view action) const {
  require(&Trace::current() == &*trace_,
          "cannot {} inside the body of a scan; carry the value out of the loop", action);
}

void StepContext::add_check(const Tensor& condition, const Tensor& values, Check check) {
  expect_outside_loop("check a value");
  checks_.push_back(std::move(check));
  const Tensor offender =
      max(where(condition, -INFINITY, cast(stop_gradient(values), DType::Float32)));
  const Tensor holds = condition.shape().empty() ? condition : all(condition);
  const Tensor is_unchanged =
      checks_.size() == 1 ? holds : logical_or(not_equal(fault_code_, 0), holds);
  fault_code_ = where(is_unchanged, fault_code_, count_of(checks_));
  fault_value_ = where(is_unchanged, fault_value_, offender);
}

TracedStep StepContext::finish(const Logs& logs) {
  finite_checks.add_to(*this);
  TracedStep step{
      .program = Program{}, .variables = {}, .output_names = logs.names(), .checks = checks_};
  TensorList parameters;
  TensorList results = {fault_code_, fault_value_};
  for (const auto& [variable, versions, layer] : uses_) {
    if (versions.size() > 1) {
      step.program.updated.push_back(count_of(parameters));
      results.push_back(versions.back());
    }
    step.variables.push_back(variable);
    parameters.push_back(versions.front());
  }
  for (const std::string& name : logs.names()) {
    const Tensor output = logs.tensor(name);
    results.push_back(output.dtype() == DType::BFloat16 ? cast(output, DType::Float32) : output);
  }
  step.program.state_count = count_of(parameters);

  Graph graph = trace_->finish(results);
  graph.parameters.clear();
  for (const Tensor& parameter : joined({parameters, feeds_}))
    graph.parameters.push_back(trace_->id_of(parameter));
  step.program.graph = simplify(graph);
  verify(step.program.graph);
  return step;
}

void check(const Tensor& condition, const Tensor& values, std::string message) {
  const std::string& layer = Trace::current().scope();
  if (!layer.empty()) message = text("layer \"{}\": {}", layer, message);
  StepContext::current().add_check(condition, values, {std::move(message)});
}

}  // namespace lockstep
