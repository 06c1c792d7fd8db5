#include "runtime/step_context.h"

#include <cmath>

#include "core/fail.h"
#include "graph/passes/passes.h"
#include "lockstep/ops.h"
#include "runtime/nan_origin.h"

namespace lockstep {
namespace {

thread_local StepContext* current_context = nullptr;

}  // namespace

std::string Check::message_for(float value) const {
  std::string filled = message;
  const size_t gap = filled.rfind("{}");
  if (gap != std::string::npos)
    filled.replace(gap, 2, std::isnan(value) ? "NaN" : text("{}", value));
  return filled;
}

StepContext::StepContext()
    : trace_(std::in_place), previous_(std::exchange(current_context, this)) {
  static std::atomic<int64_t> made = 0;
  number_ = ++made;
}

StepContext::~StepContext() {
  if (!is_lazy()) current_context = previous_;
}

StepContext* StepContext::find() {
  thread_local StepContext lazy{Lazy{}};
  const Trace* const outermost = Trace::outermost();
  if (outermost == nullptr) return &lazy;
  const bool is_own = current_context != nullptr && current_context->trace_ &&
                      &**current_context->trace_ == outermost;
  return is_own ? current_context : nullptr;
}

StepContext& StepContext::current() {
  StepContext* const found = find();
  if (found == nullptr) fail("variables and layers cannot be used here, since no step holds them");
  return *found;
}

Tensor StepContext::add_feed(const Type& type) {
  return feeds_.emplace_back(Trace::current().parameter(type));
}

std::vector<Variable> StepContext::variables() const {
  std::vector<Variable> used;
  for (const Use& use : uses_) used.push_back(use.variable);
  return used;
}

TensorList& StepContext::versions_of(const Variable& variable) {
  if (!trace_) fail("no step is being traced");
  Use*& use = use_of_[&state_of(variable)];
  if (use == nullptr)
    use = &uses_.emplace_back(
        Use{variable, {(*trace_)->parameter(state_of(variable).type)}, Trace::scope()});
  return use->versions;
}

std::string StepContext::describe(const Variable& variable) const {
  const auto use = use_of_.find(&state_of(variable));
  return use == use_of_.end() || use->second->layer.empty()
             ? text("\"{}\"", variable.name())
             : text("\"{}\" in layer \"{}\"", variable.name(), use->second->layer);
}

void StepContext::settle() {
  StepContext& context = current();
  if (!context.is_lazy() || Trace::in_body()) return;
  const Tensor code = std::exchange(context.fault_code_, {});
  const Tensor offender = std::exchange(context.fault_value_, {});
  const auto [labels, printed] = context.prints.take();
  std::vector<Array> values;
  for (const Tensor& tensor : printed) values.push_back(tensor.value());
  if (!labels.empty()) write_prints(labels, values);
  const int failed = code.defined() ? static_cast<int>(code.value().item()) : 0;
  if (failed > 0)
    throw Error(
        context.checks_.at(failed - 1).message_for(static_cast<float>(offender.value().item())));
}

Cell StepContext::fault_cell(Tensor StepContext::*part, DType dtype) {
  const auto read = [=] {
    return (current().*part).defined() ? current().*part : zeros({}, dtype);
  };
  return {&(current().*part), read, [=](const Tensor& value) { current().*part = value; }, settle};
}

void StepContext::add_check(const Tensor& condition, const Tensor& values, Check check) {
  if (condition.shape().elements() == 0) return;
  const bool is_first = !fault_code_.defined() && !Trace::in_body();
  auto known = std::ranges::find(checks_, check);
  if (known == checks_.end()) known = checks_.insert(known, std::move(check));
  const Cell code = fault_cell(&StepContext::fault_code_, DType::Int32);
  const Cell value = fault_cell(&StepContext::fault_value_, DType::Float32);
  const Tensor offender =
      max(where(condition, -INFINITY, cast(stop_gradient(values), DType::Float32)));
  const Tensor holds = condition.shape().empty() ? condition : all(condition);
  const Tensor is_unchanged = is_first ? holds : logical_or(not_equal(Trace::read(code), 0), holds);
  Trace::write(code, where(is_unchanged, Trace::read(code), known - checks_.begin() + 1));
  Trace::write(value, where(is_unchanged, Trace::read(value), offender));
  settle();
}

void StepContext::add_print(const std::string& label, const Tensor& value) {
  prints.add(label, value, settle);
  settle();
}

TracedStep StepContext::finish(const Logs& logs, bool finds_nans) {
  finite_checks.add_to(*this);
  TracedStep step{.program = Program{},
                  .variables = variables(),
                  .output_names = logs.names(),
                  .checks = checks_};
  TensorList parameters;
  TensorList results = {Trace::read(fault_cell(&StepContext::fault_code_, DType::Int32)),
                        Trace::read(fault_cell(&StepContext::fault_value_, DType::Float32))};
  const std::set<const Variable::State*> trained = finite_checks.trained();
  for (const Use& use : uses_) {
    step.is_optimizer_state.push_back(use.versions.size() > 1 &&
                                      !trained.contains(&state_of(use.variable)));
    if (use.versions.size() > 1) {
      step.program.updated.push_back(count_of(parameters));
      results.push_back(use.versions.back());
    }
    parameters.push_back(use.versions.front());
  }
  for (const std::string& name : logs.names()) {
    const Tensor output = logs.tensor(name);
    results.push_back(output.dtype() == DType::BFloat16 ? cast(output, DType::Float32) : output);
  }
  step.program.state_count = count_of(parameters);

  Trace& trace = Trace::current();
  auto [labels, printed] = prints.take();
  Graph graph = trace.finish(joined({results, printed}));
  graph.parameters.clear();
  for (const Tensor& parameter : joined({parameters, feeds_}))
    graph.parameters.push_back(trace.id_of(parameter));
  graph = inline_calls(graph);
  const std::vector<ValueId> all_results = graph.results;
  graph.results.resize(results.size());
  step.program.graph = simplify(graph);
  verify(step.program.graph);
  graph.results.assign(all_results.begin() + count_of(results), all_results.end());
  if (finds_nans || !labels.empty())
    add_probe(step, simplify(graph), std::move(labels), finds_nans);
  return step;
}

void StepContext::add_probe(TracedStep& step, Graph graph, std::vector<std::string> labels,
                            bool finds_nans) const {
  std::vector<std::string> origins;
  for (const Variable& variable : step.variables)
    origins.push_back(text("the variable \"{}\" holds a NaN", variable.name()));
  for (size_t i = 0; i < feeds_.size(); ++i)
    origins.push_back(text("array {} of the batch, {}, holds a NaN", i, Trace::type_of(feeds_[i])));
  graph = trace_function(graph.types(graph.parameters), [&](const TensorList& arguments) {
    const Tensor none = zeros({}, DType::Int32);
    return joined({{none, zeros({})},
                   replay(graph, arguments),
                   {finds_nans ? find_nan_origin(step.program.graph, arguments, origins) : none}});
  });
  Program program;
  program.graph = simplify(graph);
  program.state_count = step.program.state_count;
  step.probe = Probe{std::move(program), std::move(labels), count_of(step.checks)};
  for (std::string& origin : origins) step.checks.push_back({std::move(origin), true});
}

// A trace that is no step has nobody to report to.
void check(const Tensor& condition, const Tensor& values, std::string message) {
  StepContext* const context = StepContext::find();
  if (context == nullptr) return;
  // Outside a step it throws inside the layer's call, which adds the name itself.
  const std::string& layer = Trace::scope();
  if (!layer.empty() && !context->is_lazy()) message = text("layer \"{}\": {}", layer, message);
  context->add_check(condition, values, {std::move(message)});
}

void print(const std::string& label, const Tensor& value) {
  if (StepContext* const context = StepContext::find()) context->add_print(label, value);
}

}  // namespace lockstep
