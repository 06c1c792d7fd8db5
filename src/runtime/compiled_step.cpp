#include "runtime/compiled_step.h"

#include "core/convert.h"
#include "core/fail.h"
#include "graph/cost.h"
#include "lockstep/ops/elementwise.h"
#include "runtime/distribution.h"
#include "runtime/part_exchange.h"

namespace lockstep {
namespace {

bool have_same_structure(const Element& a, const Element& b) {
  const auto alike = [](const Arrays& p, const Arrays& q) {
    return p.size() == q.size() && p.names() == q.names();
  };
  return alike(a.x, b.x) && alike(a.y, b.y) && alike(a.sample_weight, b.sample_weight);
}

/// The narrowest that is widened on a device to what a model sees.
DType narrow_dtype_of(DType dtype) {
  return is_integer(dtype) && size_of(dtype) < 4 ? dtype : compute_dtype_of(dtype);
}

Array own_rows(const Array& whole, const ReplicaLayout& layout) {
  const int64_t rows = whole.shape()[0];
  const int64_t first = std::min(layout.first_row(rows), rows);
  const int64_t count = layout.row_count(rows);
  if (first + count <= rows) return whole.rows(first, first + count);
  std::vector<Array> parts(1 + count - (rows - first), whole.rows(rows - 1, rows));
  parts[0] = whole.rows(first, rows);
  return concatenate(parts);
}

/// Enough steps that a call's overhead vanishes, and few enough that their batches stay small and
/// progress shows.
int choose_steps(const Device& device, const Program& program, const std::vector<Type>& feeds) {
  constexpr double kFewSteps = 16;
  int64_t bytes = 1;
  for (const Type& feed : feeds) bytes += byte_size(feed);
  const ExecutionBudget budget = device.budget();
  const auto size = static_cast<double>(bytes);
  const double feed_bytes =
      std::max(budget.feed_bytes, std::min(kFewSteps * size, budget.most_feed_bytes));
  return static_cast<int>(
      std::clamp(std::min(feed_bytes / size, budget.flops / count_flops(program.graph)), 1.0,
                 budget.most_steps));
}

}  // namespace

StepFault::StepFault(const Check& check, const Outcome& outcome)
    : Error(check.message_for(outcome.fault_value)),
      completed_steps(outcome.steps),
      is_of_loss(check.is_of_loss) {}

bool have_same_signature(const Element& a, const Element& b, bool keep_dtypes) {
  const auto alike = [&](const Arrays& p, const Arrays& q) {
    return std::equal(p.begin(), p.end(), q.begin(), [&](const Array& first, const Array& second) {
      return first.shape() == second.shape() &&
             (keep_dtypes ? first.dtype() == second.dtype()
                          : narrow_dtype_of(first.dtype()) == narrow_dtype_of(second.dtype()));
    });
  };
  return have_same_structure(a, b) && alike(a.x, b.x) && alike(a.y, b.y) &&
         alike(a.sample_weight, b.sample_weight);
}

CompiledStep::CompiledStep(const Strategy& strategy, StepFunction function, StepOptions options)
    : strategy_(state_of(strategy)),
      function_(std::move(function)),
      options_(options),
      takes_narrow_feeds_(strategy_->device->budget().narrow_feeds) {}

CompiledStep::Variant CompiledStep::trace(const Element& batch,
                                          const std::vector<Type>& feed_types) const {
  Variant variant;
  variant.signature = batch.map([](const Array&) { return Array(); });
  variant.feed_types = feed_types;
  StepContext context;
  auto type = feed_types.begin();
  const Batch feeds = batch.map([&](const Array&) {
    const Tensor feed = context.add_feed(*type++);
    return options_.keep_dtypes ? feed : cast(feed, compute_dtype_of(feed.dtype()));
  });
  variant.traced = context.finish(function_(feeds), strategy_->debugs_nans);
  variant.sharding = distribute(variant.traced, *strategy_);
  Program& program = variant.traced.program;
  program.precision = strategy_->precision;
  program.stack_outputs = options_.stack_outputs;
  program.most_steps = options_.steps_per_execution > 0
                           ? options_.steps_per_execution
                           : choose_steps(*strategy_->device, program, variant.feed_types);
  return variant;
}

bool CompiledStep::serves(const Variant& variant, const Element& structure,
                          const std::vector<Type>& feed_types) const {
  return variant.sharding >= strategy_->sharding && variant.feed_types == feed_types &&
         have_same_structure(variant.signature, structure);
}

CompiledStep::Variant& CompiledStep::find_or_trace(const Element& structure,
                                                   const std::vector<Type>& feed_types) {
  const auto found = std::ranges::find_if(
      variants_, [&](const Variant& variant) { return serves(variant, structure, feed_types); });
  const bool is_new = found == variants_.end();
  Variant& variant = is_new ? variants_.emplace_back(trace(structure, feed_types)) : *found;
  const bool was_kept = std::exchange(variant.last_use, ++uses_) > 0;
  for (int i = 0; is_new && i < count_of(variant.traced.variables); ++i) {
    const bool is_assigned = contains(variant.traced.program.updated, i);
    if (known_state_.emplace(&state_of(variant.traced.variables[i]), is_assigned).second)
      variant.introduces_state = true;
  }
  if (!was_kept) drop_oldest_program();
  return variant;
}

void CompiledStep::drop_oldest_program() {
  const auto is_kept = [](const Variant& variant) { return variant.last_use > 0; };
  if (std::ranges::count_if(variants_, is_kept) <= kMostPrograms) return;
  const auto oldest = std::ranges::min_element(variants_, {}, [&](const Variant& variant) {
    return is_kept(variant) ? variant.last_use : INT64_MAX;
  });
  oldest->executable.reset();
  oldest->last_use = 0;
  if (!oldest->introduces_state) variants_.erase(oldest);
}

DType CompiledStep::feed_dtype(const Array& array) const {
  if (options_.keep_dtypes) return array.dtype();
  return takes_narrow_feeds_ ? narrow_dtype_of(array.dtype()) : compute_dtype_of(array.dtype());
}

std::vector<Type> CompiledStep::feed_types_of(const Element& batch, int64_t global_rows) const {
  std::vector<Type> types;
  batch.for_each([&](const Array& array) {
    types.push_back(
        {feed_dtype(array), global_rows > 0 ? array.shape().with(0, global_rows) : array.shape()});
  });
  return types;
}

CompiledStep::Variant& CompiledStep::traced(const Element& batch, int64_t global_rows) {
  return find_or_trace(batch, feed_types_of(batch, global_rows));
}

int CompiledStep::compiled_steps(const Element& batch, int64_t global_rows) const {
  const std::vector<Type> types = feed_types_of(batch, global_rows);
  const auto found = std::ranges::find_if(
      variants_, [&](const Variant& variant) { return serves(variant, batch, types); });
  return found != variants_.end() && found->executable ? found->traced.program.most_steps : 0;
}

CompiledStep::Variant& CompiledStep::prepare(const Element& batch, int64_t global_rows, int steps) {
  Variant& variant = traced(batch, global_rows);
  Program& program = variant.traced.program;
  if (!variant.executable || steps > program.most_steps) {
    program.most_steps = std::max(program.most_steps, steps);
    variant.executable.reset();
    // Hosts may compile together, so none may still be waiting for a sharded value.
    if (strategy_->device->layout().hosts() > 1) answer_other_hosts();
    const std::optional<Probe>& probe = variant.traced.probe;
    variant.executable = probe ? compile_with_probe(*strategy_->device, program, *probe)
                               : strategy_->device->compile(program);
    ++strategy_->compilations;
  }
  return variant;
}

CompiledStep::Staged CompiledStep::stage(std::span<const Element> batches, int64_t global_rows) {
  Variant& variant = prepare(batches.front(), global_rows, count_of(batches));
  const std::vector<bool>& is_split = variant.traced.program.split_feeds;
  const ReplicaLayout layout = strategy_->device->layout();
  std::vector<Array> arrays;
  arrays.reserve(batches.size() * variant.feed_types.size());
  for (const Element& batch : batches) {
    batch.for_each([&](const Array& array) {
      const DType dtype = feed_dtype(array);
      const bool needs_cut = global_rows == 0 && is_split[arrays.size() % is_split.size()];
      arrays.push_back(needs_cut ? own_rows(array, layout).astype(dtype) : array.astype(dtype));
    });
  }
  return {&variant, variant.executable->stage(std::move(arrays), count_of(batches))};
}

CompiledStep::Staged CompiledStep::stage_picked(const Element& first,
                                                const std::vector<PickedRows>& later, int steps) {
  Variant& variant = prepare(first, 0, steps);
  std::vector<Array> stacks;
  first.for_each([&](const Array& array) {
    stacks.push_back(later[stacks.size()].stacked_under(array).astype(feed_dtype(array)));
  });
  return {&variant, variant.executable->stage_stack(stacks, steps)};
}

void CompiledStep::adopt_sharding(Sharding sharding) const {
  if (sharding <= strategy_->sharding) return;
  strategy_->sharding = sharding;
  if (strategy_->device->layout().first > 0) return;
  warn(text(
      "the step would not fit in a replica's {:.1f} GiB, so the replicas shard the {}",
      static_cast<double>(strategy_->device->memory_bytes()) / (1 << 30),
      sharding == Sharding::Weights ? "weights and the optimizer's state" : "optimizer's state"));
}

Logs CompiledStep::run(const Staged& staged, const std::function<void()>& meanwhile) {
  const TracedStep& traced = staged.variant->traced;
  adopt_sharding(staged.variant->sharding);
  if (strategy_->device->layout().hosts() > 1) answer_other_hosts();
  std::vector<Buffer*> state;
  state.reserve(traced.variables.size());
  for (const Variable& variable : traced.variables)
    state.push_back(state_of(variable).bring_to(strategy_, traced.program.sharded[state.size()]));
  for (const int index : traced.program.updated) ++state_of(traced.variables[index]).version;
  ++strategy_->executions;
  const Outcome outcome = staged.variant->executable->run(state, *staged.feeds, meanwhile);
  if (outcome.fault_code != 0) throw StepFault(traced.checks[outcome.fault_code - 1], outcome);

  Logs logs;
  for (size_t i = 0; i < outcome.outputs.size(); ++i) {
    logs.set(traced.output_names[i],
             Logs::Value(
                 [output = outcome.outputs[i], rows = options_.stack_outputs ? outcome.steps : 0] {
                   return rows > 0 ? output->download().rows(0, rows) : output->download();
                 }));
  }
  return logs;
}

void CompiledStep::reset_metrics() const {
  for (const Variant& variant : variants_) {
    for (const Variable& variable : variant.traced.variables) {
      if (state_of(variable).accumulates_metric) state_of(variable).set_to_zero();
    }
  }
}

Logs Step::operator()(const Element& batch) const {
  return compiled_->run(compiled_->stage({&batch, 1}));
}

Logs Step::operator()(const std::vector<Element>& batches) const {
  require(!batches.empty(), "a step needs at least one batch");
  Logs logs;
  for (auto first = batches.begin(); first != batches.end();) {
    const auto end = std::find_if(first, batches.end(), [&](const Element& batch) {
      return !have_same_signature(batch, *first, compiled_->keeps_dtypes());
    });
    logs = compiled_->run(compiled_->stage({first, end}));
    first = end;
  }
  return logs;
}

}  // namespace lockstep
