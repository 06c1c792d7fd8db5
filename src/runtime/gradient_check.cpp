#include "lockstep/gradient_check.h"

#include <cmath>

#include "backend/reference/interpreter.h"
#include "core/convert.h"
#include "graph/passes/passes.h"
#include "lockstep/ops.h"
#include "lockstep/random.h"
#include "runtime/step_context.h"

namespace lockstep {
namespace {

DType as_float64(DType dtype) { return is_float(dtype) ? DType::Float64 : dtype; }

Graph in_float64(const Graph& graph) {
  Types parameters = graph.types(graph.parameters);
  for (Type& type : parameters) type.dtype = as_float64(type.dtype);
  const auto widen = [&](const Node& node, TensorList inputs) {
    Attributes attributes = with_bodies(node, in_float64);
    if (auto* value = std::get_if<Array>(&attributes))
      *value = value->astype(as_float64(value->dtype()));
    if (node.op == Op::Convert) attributes = as_float64(node.get<DType>());
    if (node.op == Op::Bitcast) inputs[0] = cast(inputs[0], graph.type(node.inputs[0]).dtype);
    TensorList outputs = emit_many(node.op, inputs, attributes);
    for (Tensor& output : outputs) output = cast(output, as_float64(output.dtype()));
    return outputs;
  };
  return trace_function(parameters, [&](const TensorList& in) { return replay(graph, in, widen); });
}

/// A number to which every float output contributes with weights of its own.
Tensor weighted_total(const Tensors& outputs) {
  Tensor total = zeros({});
  int64_t seed = 0;
  for (const Tensor& output : outputs) {
    if (is_float(output.dtype()))
      total = total + sum(output * constant(random_normal(output.shape(), ++seed)));
  }
  require(seed > 0, "check_gradients: the function returns no floats");
  return total;
}

/// An input or a variable.
struct Subject {
  std::string name;
  int parameter;
  /// Its gradient's place among the program's outputs.
  int output;
};

class GradientCheck {
 public:
  GradientCheck(const std::function<Tensors(const Tensors&)>& function, const Arrays& inputs) {
    StepContext context;
    const Tensors feeds = inputs.map([&](const Array& x) {
      return context.add_feed({compute_dtype_of(x.dtype()), x.shape()});
    });
    const Tensor total = weighted_total(function(feeds));
    const std::vector<Variable> variables = context.variables();
    Logs logs{{"total", total}};
    const auto add = [&](std::string name, int parameter, const Tensor& like,
                         const Tensor& gradient) {
      subjects.push_back({std::move(name), parameter, count_of(logs.names())});
      logs.set(std::to_string(parameter), gradient.defined() ? gradient : zeros_like(like));
    };
    for (int i = 0; i < count_of(variables); ++i) {
      if (!variables[i].trainable() || !is_float(variables[i].dtype())) continue;
      add(text("the variable \"{}\"", variables[i].name()), i, variables[i].read(),
          gradients(total, {variables[i]}).front().value);
    }
    const TensorList input_gradients = gradients(total, feeds.items());
    const int state_count = count_of(context.variables());
    for (int i = 0; i < count_of(feeds); ++i) {
      if (is_float(feeds[i].dtype()))
        add(text("input {}", i), state_count + i, feeds[i], input_gradients[i]);
    }
    step_ = context.finish(logs);
    for (const Variable& variable : step_.variables)
      arguments_.push_back(state_of(variable).copy_to_host());
    append(arguments_, inputs);
  }

  void evaluate() {
    for (Array& argument : arguments_) argument = argument.astype(as_float64(argument.dtype()));
    total_ = in_float64(decompose_all(step_.program.graph));
    results_ = reference::interpret(total_, arguments_);
    if (const auto code = static_cast<int>(results_[Program::kFaultCode].item()); code != 0) {
      throw Error(step_.checks[code - 1].message_for(
          static_cast<float>(results_[Program::kFaultValue].item())));
    }
    total_.results = {total_.results[step_.program.first_output()]};
    total_ = prune(total_);
  }

  /// Along a random direction: the slope by the gradient, and by finite differences.
  std::pair<double, double> slopes(const Subject& subject, int64_t seed, double step) const {
    const Array& start = arguments_[subject.parameter];
    const std::vector<double> direction = random_normal(start.shape(), seed).to_vector<double>();
    const auto total_at = [&](double distance) {
      std::vector<Array> moved = arguments_;
      double* const values = (moved[subject.parameter] = start.clone()).data<double>();
      for (size_t i = 0; i < direction.size(); ++i) values[i] += distance * direction[i];
      return reference::interpret(total_, moved).front().item();
    };
    const double* gradient = results_[step_.program.first_output() + subject.output].data<double>();
    double derived = 0;
    for (const double part : direction) derived += part * *gradient++;
    return {derived, (total_at(step) - total_at(-step)) / (2 * step)};
  }

  double total() const { return results_[step_.program.first_output()].item(); }

  std::vector<Subject> subjects;

 private:
  TracedStep step_;
  std::vector<Array> arguments_;
  std::vector<Array> results_;
  Graph total_;
};

/// Empty if they agree. A second, shorter step is tried, since the first may cross a kink.
std::string disagreement(const GradientCheck& checker, const Subject& subject, int64_t seed,
                         double tolerance) {
  std::string found;
  for (const double step : {1e-6, 1e-8}) {
    const auto [derived, measured] = checker.slopes(subject, seed, step);
    const double rounding = 1e-14 * (1 + std::abs(checker.total())) / step;
    if (std::abs(derived - measured) <= tolerance * std::abs(measured) + rounding) return {};
    if (found.empty())
      found = text("{} gives a slope of {:.6g}, not {:.6g}", subject.name, derived, measured);
  }
  return found;
}

}  // namespace

void check_gradients(const std::function<Tensors(const Tensors&)>& function, const Arrays& inputs,
                     const GradientCheckOptions& options) {
  require(options.tolerance > 0 && options.directions > 0,
          "check_gradients: the tolerance and the directions must be positive, got {} and {}",
          options.tolerance, options.directions);
  GradientCheck checker(function, inputs);
  require(!checker.subjects.empty(), "check_gradients: there is no float input and no weight");
  checker.evaluate();
  std::vector<std::string> faults;
  int64_t seed = 1000;
  for (const Subject& subject : checker.subjects) {
    std::string fault;
    for (int i = 0; i < options.directions && fault.empty(); ++i)
      fault = disagreement(checker, subject, ++seed, options.tolerance);
    if (!fault.empty()) faults.push_back("that of " + fault);
  }
  require(faults.empty(), "gradients differ from finite differences: {}", join(faults, "; "));
}

}  // namespace lockstep
