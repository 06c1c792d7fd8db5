#include "backend/pjrt/stablehlo.h"

#include "backend/pjrt/cudnn_attention.h"
#include "backend/pjrt/mlir_writer.h"
#include "backend/pjrt/step_grouping.h"
#include "core/fail.h"
#include "graph/cost.h"
#include "graph/passes/passes.h"
#include "graph/trace.h"
#include "lockstep/ops.h"
#include "ops/lstm.h"

namespace lockstep::pjrt {
namespace {

/// Makes each update keep the old value in a step with a fault. What follows reads that choice, not
/// the bare update: XLA would compute a moment twice, and copy the old one to do so.
/// With `can_be_masked`, a last parameter says whether the step counts at all.
Graph with_guarded_updates(const Graph& unordered, const Program& program, bool can_be_masked) {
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
  Types parameters = graph.types(graph.parameters);
  if (can_be_masked) parameters.push_back({DType::Bool, {}});
  return trace_function(parameters, [&](const TensorList& all) {
    const TensorList arguments(all.begin(), all.begin() + count_of(graph.parameters));
    Tensor fault_code;
    const auto guard = [&](const Tensor& update, int parameter) {
      const Tensor sound = equal(fault_code, 0);
      return where(can_be_masked ? logical_and(sound, all.back()) : sound, update,
                   arguments[parameter]);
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

Graph lower_for_xla(const Program& program, bool can_be_masked) {
  const Graph plain = simplify_sums(decompose_all(with_time_major_lstms(program.graph)));
  return simplify(with_guarded_updates(plain, program, can_be_masked));
}

/// The loop carries what the program's graph returns, in that order, then the steps completed.
class ProgramWriter {
 public:
  ProgramWriter(const Program& program, int replicas, Platform platform)
      : program_(program),
        block_(steps_per_block(program, platform)),
        stack_ends_(feed_stack_ends(program, platform)),
        graph_(lower_for_xla(program, block_ > 1)),
        replicas_(replicas),
        out_(program.precision) {
    const Types types = program.graph.types(program.graph.parameters);
    for (int i = 0; i < program.state_count; ++i) {
      const bool is_part = i < count_of(program.sharded) && program.sharded[i];
      arguments_.push_back({out_.fresh(types[i]), is_part ? std::optional(0) : std::nullopt});
    }
    for (int i = 0; i < count_of(program.updated); ++i)
      arguments_[program.updated[i]].donated_to = i;
    for (int feed = 0; feed < program.feed_count(); ++feed) {
      int start = 0;
      for (const int end : stack_ends_) {
        const Type type = stacked(types[program.state_count + feed], end - start);
        arguments_.push_back(
            {out_.fresh(type), program.split_feeds[feed] ? std::optional(1) : std::nullopt});
        start = end;
      }
    }
    arguments_.push_back({out_.fresh({DType::Int32, {}})});
  }

  std::string write() {
    const MlirValues start = first_carry();
    const MlirValues end =
        program_.most_steps == 1
            ? step(start)
            : out_.loop(
                  start, [&](const MlirValues& now) { return goes_on(now); },
                  [&](const MlirValues& now) { return block_ > 1 ? block(now) : step(now); });

    std::vector<Port> results;
    for (int i = 0; i < count_of(program_.updated); ++i)
      results.push_back(
          {end[Program::kFirstUpdate + i], arguments_[program_.updated[i]].split_axis});
    MlirValues status;
    for (const MlirValue& part :
         {end.back(), end[Program::kFaultCode], end[Program::kFaultValue]}) {
      status.push_back(out_.reshape(out_.convert(part, DType::Float32), {1}));
    }
    results.push_back({out_.op({DType::Float32, {3}}, "stablehlo.concatenate $, dim = 0", status)});
    for (int i = program_.first_output(); i + 1 < count_of(end); ++i) results.push_back({end[i]});
    return write_module(out_, arguments_, results, replicas_);
  }

 private:
  static Type stacked(const Type& type, int steps) {
    return {type.dtype, Shape{steps} + type.shape};
  }
  MlirValue number(int value) { return out_.scalar(value, DType::Int32); }
  MlirValue is_sound(const MlirValues& results) {
    return out_.compare("EQ", results[Program::kFaultCode], number(0));
  }
  MlirValue goes_on(const MlirValues& now) {
    return out_.simple("and",
                       {out_.compare("LT", now.back(), arguments_.back().value), is_sound(now)});
  }

  MlirValues first_carry() {
    MlirValues carry = {number(0), out_.scalar(0, DType::Float32)};
    for (const int parameter : program_.updated) carry.push_back(arguments_[parameter].value);
    for (const Type& type : program_.graph.types(program_.outputs())) {
      carry.push_back(
          out_.zeros(program_.stack_outputs ? stacked(type, program_.most_steps) : type));
    }
    carry.push_back(number(0));
    return carry;
  }

  MlirValue feed_at(int feed, const MlirValue& index) {
    auto stack = arguments_.begin() + program_.state_count + feed * count_of(stack_ends_);
    MlirValue found = out_.item(stack->value, index);
    for (size_t i = 1; i < stack_ends_.size(); ++i) {
      const MlirValue within = out_.simple("subtract", {index, number(stack_ends_[i - 1])});
      const MlirValue item = out_.item((++stack)->value, within);
      found = out_.choose(out_.compare("LT", within, number(0)), found, item);
    }
    return found;
  }

  MlirValues block(MlirValues carry) {
    carry.push_back(number(0));
    MlirValues end = out_.loop(
        carry,
        [&](const MlirValues& now) { return out_.compare("LT", now.back(), number(block_)); },
        [&](const MlirValues& now) {
          MlirValues next = step({now.begin(), now.end() - 1});
          next.push_back(out_.simple("add", {now.back(), number(1)}));
          return next;
        });
    end.pop_back();
    return end;
  }

  MlirValues step(const MlirValues& now) {
    MlirValues inputs;
    for (int i = 0; i < program_.state_count; ++i) inputs.push_back(arguments_[i].value);
    for (int i = 0; i < count_of(program_.updated); ++i)
      inputs[program_.updated[i]] = now[Program::kFirstUpdate + i];
    for (int feed = 0; feed < program_.feed_count(); ++feed)
      inputs.push_back(feed_at(feed, now.back()));
    if (block_ > 1) inputs.push_back(goes_on(now));
    const auto unless_masked = [&](const MlirValue& value, const MlirValue& before) {
      return block_ > 1 ? out_.choose(inputs.back(), value, before) : value;
    };

    MlirValues next = write_graph(out_, graph_, inputs, replicas_);
    const MlirValue count =
        out_.simple("add", {now.back(), out_.convert(is_sound(next), DType::Int32)});
    for (const int i : {Program::kFaultCode, Program::kFaultValue})
      next[i] = unless_masked(next[i], now[i]);
    for (int i = program_.first_output(); i < count_of(next); ++i) {
      next[i] = program_.stack_outputs
                    ? out_.with_item(now[i], now.back(),
                                     unless_masked(next[i], out_.item(now[i], now.back())))
                    : unless_masked(next[i], now[i]);
    }
    next.push_back(unless_masked(count, now.back()));
    return next;
  }

  const Program& program_;
  int block_;
  std::vector<int> stack_ends_;
  Graph graph_;
  int replicas_;
  MlirWriter out_;
  std::vector<Port> arguments_;
};

}  // namespace

// Simplifying matters: a gradient then keeps the scores of an attention, and does not redo them.
int64_t estimate_xla_scratch_bytes(const Program& program, Platform platform) {
  const std::optional<Program> fused =
      platform == Platform::Cuda ? with_cudnn_attention(program, true) : std::nullopt;
  return estimate_working_bytes(simplify(decompose_all(fused ? fused->graph : program.graph)));
}

std::string to_stablehlo(const Program& program, int replicas, Platform platform) {
  return ProgramWriter(program, replicas, platform).write();
}

}  // namespace lockstep::pjrt
