#include "graph/autodiff.h"
#include "graph/bodies.h"
#include "ops/families.h"

namespace lockstep {
namespace {

Type stacked_type(const Type& item, int64_t length) {
  return {item.dtype, Shape{length} + item.shape};
}

Types infer_loop(const Types& inputs, const Attributes& attributes) {
  const auto& spec = std::get<BodySpec>(attributes);
  const Graph& body = spec.body();
  expect_operands(inputs, count_of(body.parameters));
  for (int i = 0; i < count_of(inputs); ++i) {
    const Type& parameter = body.type(body.parameters[i]);
    expect_type(inputs[i], spec.is_sequence(i) ? stacked_type(parameter, spec.length) : parameter);
  }
  Types outputs = body.types(body.results);
  for (int i = 0; i < count_of(outputs); ++i) {
    if (i < spec.carries) expect_type(outputs[i], inputs[i]);
    if (i >= spec.carries) outputs[i] = stacked_type(outputs[i], spec.length);
  }
  return outputs;
}

void expect_same_carries(std::string_view loop, const TensorList& before, const TensorList& after) {
  require(after.size() == before.size(), "{}: the body takes {} carries but returns {}", loop,
          before.size(), after.size());
  for (size_t i = 0; i < before.size(); ++i) {
    require(Trace::type_of(before[i]) == Trace::type_of(after[i]),
            "{}: carry {} enters the body as {} but leaves it as {}", loop, i,
            Trace::type_of(before[i]), Trace::type_of(after[i]));
  }
}

/// What a loop that runs backwards carries: the cotangents of the carries, and then the totals of
/// those of the values that stay the same.
TensorList first_totals(const Backward& b) {
  const BodySpec& spec = *b.node.bodies();
  TensorList totals = or_zeros(sublist(b.cotangents, 0, spec.carries), b.outputs);
  for (const Tensor& fixed : sublist(b.inputs, spec.carries + spec.sequences))
    totals.push_back(zeros_like(fixed));
  return totals;
}

/// Undoes one step, from the carries and items that it started with. Gives the next totals, and
/// the cotangents of the items.
ScanResult step_back(const Backward& b, const TensorList& totals, const TensorList& started_with,
                     const TensorList& stacked_cotangents) {
  const BodySpec& spec = *b.node.bodies();
  const int varying = spec.carries + spec.sequences;
  const TensorList arguments = joined({started_with, sublist(b.inputs, varying)});
  std::vector<bool> wanted = b.wanted;
  std::fill_n(wanted.begin(), spec.carries, true);
  const TensorList cotangents = joined({sublist(totals, 0, spec.carries), stacked_cotangents});
  const TensorList parts = pull_back(spec.body(), arguments, cotangents, wanted);
  const TensorList own = or_zeros(sublist(parts, 0, varying), arguments);
  ScanResult result{sublist(own, 0, spec.carries), sublist(own, spec.carries)};
  for (int i = varying; i < count_of(parts); ++i) {
    const Tensor& total = totals[i - spec.sequences];
    result.carry.push_back(parts[i].defined() ? total + parts[i] : total);
  }
  return result;
}

/// Runs the loop backwards, and computes each step again from the carry that it started with.
TensorList scan_gradient(const Backward& b) {
  const BodySpec& spec = *b.node.bodies();
  const int carries = spec.carries;
  const int varying = carries + spec.sequences;
  TensorList sequences = joined({sublist(b.outputs, count_of(b.outputs) - carries),
                                 sublist(b.inputs, carries, spec.sequences)});
  for (const Tensor& cotangent : sublist(b.cotangents, carries)) {
    if (cotangent.defined()) sequences.push_back(cotangent);
  }
  const auto body = [&](const TensorList& totals, const TensorList& items) {
    TensorList cotangents = sublist(b.cotangents, carries);
    for (size_t i = 0, next = varying; i < cotangents.size(); ++i) {
      if (cotangents[i].defined()) cotangents[i] = items[next++];
    }
    return step_back(b, totals, sublist(items, 0, varying), cotangents);
  };
  const ScanResult back = scan(body, first_totals(b), sequences, !spec.reverse);
  return joined({sublist(back.carry, 0, carries), back.outputs, sublist(back.carry, carries)});
}

using CountedStep = std::function<TensorList(const Tensor& index, const TensorList& state)>;

TensorList repeat_steps(const Tensor& times, const TensorList& state, const CountedStep& step) {
  const auto body = [&](const TensorList& now) {
    return joined({{now[0] + 1}, step(now[0], sublist(now, 1))});
  };
  return sublist(while_loop([&](const TensorList& now) { return now[0] < times; }, body,
                            joined({{zeros({}, DType::Int32)}, state})),
                 1);
}

/// The steps whose carries the gradient of a While keeps at a time.
int64_t stretch_of(const Backward& b) {
  constexpr int64_t kUsualSteps = 64;
  constexpr int64_t kMostBytes = int64_t{1} << 30;
  const BodySpec& spec = *b.node.bodies();
  int64_t bytes = 0;
  for (const Type& type : types_of(b.outputs)) bytes += byte_size(type);
  return std::clamp<int64_t>(kMostBytes / bytes, 1, spec.length > 0 ? spec.length : kUsualSteps);
}

/// No memory is known to hold all steps. So for each stretch, from the last, it runs the loop again
/// and keeps that stretch's carries.
TensorList while_gradient(const Backward& b) {
  const BodySpec& spec = *b.node.bodies();
  const int64_t stretch = stretch_of(b);
  const TensorList start = sublist(b.inputs, 0, spec.carries);
  const BlockSpec one_step{{0}, {1}};
  const auto advance = [&](const Tensor& /*index*/, const TensorList& carries) {
    return replay(spec.body(), joined({carries, sublist(b.inputs, spec.carries)}));
  };
  const auto advance_and_keep = [&](const Tensor& index, const TensorList& state) {
    TensorList next = advance(index, sublist(state, 0, spec.carries));
    for (int i = 0; i < spec.carries; ++i) {
      next.push_back(emit(Op::DynamicUpdate,
                          {state[spec.carries + i], expand_dims(state[i], 0), index}, one_step));
    }
    return next;
  };
  const auto undo_stretch = [&](const TensorList& state) {
    const Tensor begin = floor_divide(state[0] - 1, stretch) * stretch;
    const Tensor steps = state[0] - begin;
    TensorList kept = repeat_steps(begin, start, advance);
    for (const Tensor& carry : start)
      kept.push_back(zeros(Shape{stretch} + carry.shape(), carry.dtype()));
    kept = sublist(repeat_steps(steps, kept, advance_and_keep), spec.carries);
    const auto undo_step = [&](const Tensor& index, const TensorList& totals) {
      TensorList carries;
      for (const Tensor& all : kept)
        carries.push_back(squeeze(emit(Op::DynamicSlice, {all, steps - 1 - index}, one_step), 0));
      return step_back(b, totals, carries, {}).carry;
    };
    return joined({{begin}, repeat_steps(steps, sublist(state, 1), undo_step)});
  };
  const Tensor& count = b.outputs[spec.predicate + 1];
  return sublist(while_loop([](const TensorList& state) { return state[0] > 0; }, undo_stretch,
                            joined({{count}, first_totals(b)})),
                 1);
}

}  // namespace

std::vector<OpRules> loop_rules() {
  return {{Op::Scan, "scan", infer_loop, no_axes, scan_gradient},
          {Op::While, "while", infer_loop, no_axes, while_gradient}};
}

ScanResult scan(const ScanBody& body, const TensorList& carry, const TensorList& sequences,
                bool reverse) {
  require(!sequences.empty(), "scan needs a sequence to run over; arange(n) gives n steps");
  const int64_t length = sequences[0].dim(0);
  Types arguments = types_of(carry);
  for (const Tensor& sequence : sequences) {
    require(sequence.dim(0) == length, "scan: sequences of {} and {} differ in length",
            sequences[0].shape(), sequence.shape());
    arguments.push_back({sequence.dtype(), sequence.shape().axes(1, sequence.rank())});
  }
  Types items;
  const auto traced_body = [&](const TensorList& in) {
    const ScanResult step = body(sublist(in, 0, count_of(carry)), sublist(in, count_of(carry)));
    expect_same_carries("scan", carry, step.carry);
    items = types_of(step.outputs);
    return joined({step.carry, step.outputs});
  };
  TracedBodies traced = trace_bodies(arguments, {traced_body});
  if (length == 0) {
    ScanResult untouched{carry, {}};
    for (const Type& item : items)
      untouched.outputs.push_back(zeros(Shape{0} + item.shape, item.dtype));
    return untouched;
  }
  // The gradient needs the carries that each step started with. Pruning drops those it does not.
  const int carries = traced.cells() + count_of(carry);
  Graph& graph = traced.graphs[0];
  graph.results.insert(graph.results.end(), graph.parameters.begin(),
                       graph.parameters.begin() + carries);
  BodySpec spec = traced.spec();
  spec.carries = carries;
  spec.sequences = count_of(sequences);
  spec.length = length;
  spec.reverse = reverse;
  const TensorList outputs =
      traced.conclude(emit_many(Op::Scan, traced.operands(joined({carry, sequences})), spec));
  return {sublist(outputs, 0, count_of(carry)), sublist(outputs, count_of(carry), count_of(items))};
}

// The body also computes the next condition, and counts its steps for the gradient.
TensorList while_loop(const LoopCondition& condition, const TensorFunction& body,
                      const TensorList& state, std::optional<int64_t> maximum_iterations) {
  const int64_t most = maximum_iterations.value_or(INT32_MAX);
  require(most >= 0 && most <= INT32_MAX,
          "while_loop: maximum_iterations must be from 0 to {}, got {}", INT32_MAX, most);
  const auto carries_for = [&](const Tensor& count, const TensorList& values) {
    const Tensor goes_on = as_predicate(condition(values), "while_loop");
    return joined({{logical_and(goes_on, count < most), count}, values});
  };
  const TensorList first = carries_for(zeros({}, DType::Int32), state);
  const auto traced_body = [&](const TensorList& in) {
    const TensorList next = body(sublist(in, 2));
    expect_same_carries("while_loop", state, next);
    return carries_for(in[1] + 1, next);
  };
  const TracedBodies traced = trace_bodies(types_of(first), {traced_body});
  BodySpec spec = traced.spec();
  spec.carries = traced.cells() + count_of(first);
  spec.length = maximum_iterations.value_or(0);
  spec.predicate = traced.cells();
  return sublist(traced.conclude(emit_many(Op::While, traced.operands(first), spec)), 2);
}

}  // namespace lockstep
