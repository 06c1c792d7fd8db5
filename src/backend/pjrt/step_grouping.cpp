#include "backend/pjrt/step_grouping.h"

#include "graph/cost.h"

namespace lockstep::pjrt {
namespace {

int64_t count_node_runs(const Graph& graph) {
  int64_t runs = count_of(graph.nodes());
  for (const Node& node : graph.nodes()) {
    if (const BodySpec* const spec = node.bodies()) {
      for (const auto& body : spec->bodies) runs += runs_of(*spec) * count_node_runs(*body);
    }
  }
  return runs;
}

bool asks_the_host(const Graph& /*graph*/, const Node& node) {
  return node.op == Op::While || node.op == Op::Cond;
}

}  // namespace

std::vector<int> feed_stack_ends(const Program& program, Platform platform) {
  // Below this, a transfer's time is its overhead.
  constexpr int64_t kLeastBytes = 256 << 10;
  constexpr int kGrowth = 4;
  int64_t step_bytes = 0;
  for (int i = program.state_count; i < count_of(program.graph.parameters); ++i)
    step_bytes += byte_size(program.graph.type(program.graph.parameters[i]));
  std::vector<int> ends = {program.most_steps};
  // A CPU reads the feeds where they are.
  while (platform != Platform::Cpu && ends.front() > 1 && ends.front() * step_bytes > kLeastBytes)
    ends.insert(ends.begin(), std::max(ends.front() / kGrowth, 1));
  return ends;
}

int steps_per_block(const Program& program, Platform platform) {
  if (platform != Platform::Cuda || has_node(program.graph, asks_the_host)) return 1;
  // A wait of some tens of microseconds is small beside this, and masked steps waste no more.
  constexpr double kBlockSeconds = 2e-3;
  constexpr double kFlopsPerSecond = 2e13;
  constexpr double kSecondsPerNode = 1e-6;
  const double seconds = count_flops(program.graph) / kFlopsPerSecond +
                         static_cast<double>(count_node_runs(program.graph)) * kSecondsPerNode;
  return static_cast<int>(
      std::clamp<double>(kBlockSeconds / seconds, 1, std::min(program.most_steps, 16)));
}

}  // namespace lockstep::pjrt
