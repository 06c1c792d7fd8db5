#include "backend/pjrt/stablehlo.h"

#include "backend/pjrt/mlir_writer.h"
#include "core/fail.h"
#include "graph/passes/passes.h"
#include "graph/trace.h"
#include "lockstep/ops.h"
#include "ops/lstm.h"

namespace lockstep::pjrt {
namespace {

/// Makes each update keep the old value in a step with a fault. What follows reads that choice, not
/// the bare update: XLA would compute a moment twice, and copy the old one to do so.
Graph with_guarded_updates(const Graph& unordered, const Program& program) {
  const Graph graph = prune(unordered, Program::kFirstUpdate);
  const std::vector<bool> decides = ancestors_of(
      graph, {graph.results[Program::kFaultCode], graph.results[Program::kFaultValue]});
  std::map<ValueId, int> guarded_early;
  for (int i = 0; i < count_of(program.updated); ++i) {
    const ValueId value = graph.results[Program::kFirstUpdate + i];
    if (!decides[graph.producer_index(value)] && std::ranges::count(graph.results, value) == 1 &&
        graph.producer(value).op != Op::Parameter)
      guarded_early[value] = program.updated[i];
  }
  return trace_function(graph.types(graph.parameters), [&](const TensorList& arguments) {
    Tensor fault_code;
    const auto guard = [&](const Tensor& update, int parameter) {
      return where(equal(fault_code, 0), update, arguments[parameter]);
    };
    TensorList results = replay(graph, arguments, [&](const Node& node, const TensorList& inputs) {
      TensorList outputs = copy_node(node, inputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (node.outputs[i] == graph.results[Program::kFaultCode]) fault_code = outputs[i];
        if (guarded_early.contains(node.outputs[i]))
          outputs[i] = guard(outputs[i], guarded_early[node.outputs[i]]);
      }
      return outputs;
    });
    for (int i = 0; i < count_of(program.updated); ++i) {
      const int place = Program::kFirstUpdate + i;
      if (!guarded_early.contains(graph.results[place]))
        results[place] = guard(results[place], program.updated[i]);
    }
    return results;
  });
}

Graph lower_for_xla(const Program& program) {
  const Graph plain = simplify_sums(decompose_all(with_time_major_lstms(program.graph)));
  return simplify(with_guarded_updates(plain, program));
}

/// The loop carries what the program's graph returns, in that order, then the steps completed.
class ProgramWriter {
 public:
  ProgramWriter(const Program& program, int replicas)
      : program_(program), graph_(lower_for_xla(program)), replicas_(replicas) {
    for (int i = 0; i < count_of(graph_.parameters); ++i) {
      const Type& type = graph_.type(graph_.parameters[i]);
      arguments_.push_back(out_.fresh(i < program.state_count ? type : stacked(type)));
    }
    arguments_.push_back(out_.fresh({DType::Int32, {}}));
  }

  std::string write() {
    const MlirValues start = first_carry();
    const auto goes_on = [&](const MlirValues& now) {
      return out_.simple("and", {out_.compare("LT", now.back(), arguments_.back()), is_sound(now)});
    };
    const MlirValues end =
        program_.most_steps == 1
            ? step(start)
            : out_.loop(start, goes_on, [&](const MlirValues& now) { return step(now); });

    MlirValues status;
    for (const MlirValue& part :
         {end.back(), end[Program::kFaultCode], end[Program::kFaultValue]}) {
      status.push_back(out_.reshape(out_.convert(part, DType::Float32), {1}));
    }
    MlirValues results(end.begin() + Program::kFirstUpdate, end.end() - 1);
    results.insert(results.begin() + count_of(program_.updated),
                   out_.op({DType::Float32, {3}}, "stablehlo.concatenate $, dim = 0", status));
    return text(
        "module @step attributes {{mhlo.num_partitions = 1 : i32, mhlo.num_replicas = {0} : i32}} "
        "{{\n"
        "func.func public @main({1}) -> ({2}) {{\n{3}return {4} : {2}\n}}\n}}\n",
        replicas_, signature(), mlir_types(results), out_.code(), mlir_names(results));
  }

 private:
  Type stacked(const Type& type) const {
    return {type.dtype, Shape{program_.most_steps} + type.shape};
  }
  MlirValue is_sound(const MlirValues& results) {
    return out_.compare("EQ", results[Program::kFaultCode], out_.scalar(0, DType::Int32));
  }

  std::string signature() const {
    std::vector<std::string> declared;
    for (const MlirValue& argument : arguments_) declared.push_back(mlir_arguments({argument}));
    for (int i = 0; i < count_of(program_.updated); ++i)
      declared[program_.updated[i]] += text(" {{tf.aliasing_output = {} : i32}}", i);
    return join(declared);
  }

  MlirValues first_carry() {
    MlirValues carry = {out_.scalar(0, DType::Int32), out_.scalar(0, DType::Float32)};
    for (const int parameter : program_.updated) carry.push_back(arguments_[parameter]);
    for (const Type& type : program_.graph.types(program_.outputs()))
      carry.push_back(out_.zeros(program_.stack_outputs ? stacked(type) : type));
    carry.push_back(out_.scalar(0, DType::Int32));
    return carry;
  }

  MlirValues step(const MlirValues& now) {
    MlirValues inputs(arguments_.begin(), arguments_.end() - 1);
    for (int i = 0; i < count_of(program_.updated); ++i)
      inputs[program_.updated[i]] = now[Program::kFirstUpdate + i];
    for (int i = program_.state_count; i < count_of(inputs); ++i)
      inputs[i] = out_.item(inputs[i], now.back());
    MlirValues next = write_graph(out_, graph_, inputs, replicas_);
    const MlirValue sound = is_sound(next);
    for (int i = program_.first_output(); i < count_of(next) && program_.stack_outputs; ++i)
      next[i] = out_.with_item(now[i], now.back(), next[i]);
    next.push_back(out_.simple("add", {now.back(), out_.convert(sound, DType::Int32)}));
    return next;
  }

  const Program& program_;
  Graph graph_;
  int replicas_;
  MlirWriter out_;
  MlirValues arguments_;
};

}  // namespace

std::string to_stablehlo(const Program& program, int replicas) {
  return ProgramWriter(program, replicas).write();
}

}  // namespace lockstep::pjrt
