#include "runtime/distribution.h"

#include "graph/passes/partition.h"
#include "graph/passes/shard.h"

namespace lockstep {
namespace {

/// The batch axis is the first of the first feed, and every feed that starts with that size has it.
/// A batch of one row needs no splitting: all replicas would hold that row.
void split_batch(Program& program, int replicas) {
  const Graph& graph = program.graph;
  const Types feeds =
      graph.types({graph.parameters.begin() + program.state_count, graph.parameters.end()});
  const auto has_rows = [](const Type& feed) {
    return !feed.shape.empty() && feed.shape.elements() > 0;
  };
  const auto first = std::ranges::find_if(feeds, has_rows);
  const int64_t rows = first != feeds.end() && replicas > 1 ? first->shape[0] : 1;
  for (const Type& feed : feeds)
    program.split_feeds.push_back(rows > 1 && has_rows(feed) && feed.shape[0] == rows);
  program.sharded.resize(program.state_count);
  if (rows == 1) return;
  std::vector<bool> is_split(program.state_count);
  append(is_split, program.split_feeds);
  program.graph = partition(graph, is_split, {rows, replicas});
}

Program sharded_program(Program program, const TracedStep& step, Sharding sharding,
                        const Strategy::State& strategy) {
  ShardPlan plan{.replicas = strategy.device->layout().total};
  for (int i = 0; i < program.state_count && sharding != Sharding::None; ++i) {
    const Variable::State& variable = state_of(step.variables[i]);
    const int64_t elements = variable.type.shape.elements();
    if (!is_float(variable.type.dtype) || variable.accumulates_metric ||
        elements < strategy.least_sharded_elements)
      continue;
    program.sharded[i] = sharding == Sharding::Weights || step.is_optimizer_state[i];
    if (contains(program.updated, i)) plan.scattered_sizes.insert(elements);
  }
  if (contains(program.sharded, true) || !plan.scattered_sizes.empty()) {
    for (const bool is_part : program.sharded) plan.parameters.push_back({.is_part = is_part});
    for (const bool is_split : program.split_feeds)
      plan.parameters.push_back({.varies = is_split, .is_data = true});
    plan.results.resize(Program::kFirstUpdate);
    for (const int index : program.updated) plan.results.push_back(program.sharded[index]);
    program.graph = shard(program.graph, plan);
  }
  program.graph = bucket_all_reduces(program.graph);
  verify(program.graph);
  return program;
}

// Variables come first, so that a step that cannot fit needs no estimate.
bool fits(const Program& program, const Device& device) {
  int64_t room = device.memory_bytes();
  if (room == 0) return true;
  for (const Type& type : program.graph.types(program.graph.parameters)) room -= byte_size(type);
  return room > 0 && device.estimate_scratch_bytes(program) <= room;
}

}  // namespace

Sharding distribute(TracedStep& step, const Strategy::State& strategy) {
  const int replicas = strategy.device->layout().total;
  split_batch(step.program, replicas);
  if (step.probe) split_batch(step.probe->program, replicas);
  if (replicas == 1) return Sharding::None;
  Sharding sharding = strategy.sharding;
  Program program = sharded_program(step.program, step, sharding, strategy);
  while (strategy.chooses_sharding && sharding != Sharding::Weights &&
         !fits(program, *strategy.device)) {
    sharding = sharding == Sharding::None ? Sharding::Optimizer : Sharding::Weights;
    program = sharded_program(step.program, step, sharding, strategy);
  }
  step.program = std::move(program);
  if (step.probe)
    step.probe->program = sharded_program(step.probe->program, step, sharding, strategy);
  return sharding;
}

}  // namespace lockstep
