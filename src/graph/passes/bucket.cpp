#include <map>

#include "graph/cost.h"
#include "graph/passes/partition.h"

namespace lockstep {
namespace {

/// Large enough to hide a collective's latency, small enough to bound its staging memory.
constexpr int64_t kBucketBytes = int64_t{32} << 20;

class Bucketer {
 public:
  explicit Bucketer(const Graph& source)
      : source_(source), renamed_(source.value_count(), kNotYet) {}

  Graph run() {
    for (const ValueId parameter : source_.parameters)
      renamed_[parameter] = graph_.add_parameter(source_.type(parameter));
    std::vector<const Node*> waiting;
    for (const Node& node : source_.nodes()) {
      if (node.op != Op::Parameter) waiting.push_back(&node);
    }
    while (!waiting.empty()) {
      std::map<DType, std::vector<const Node*>> reductions;
      std::vector<const Node*> blocked;
      for (const Node* node : waiting) {
        if (std::any_of(node->inputs.begin(), node->inputs.end(),
                        [&](ValueId input) { return renamed_[input] == kNotYet; })) {
          blocked.push_back(node);
        } else if (node->op == Op::AllReduce) {
          reductions[source_.type(node->output()).dtype].push_back(node);
        } else {
          copy(*node);
        }
      }
      for (const auto& [dtype, nodes] : reductions) merge(nodes);
      waiting = std::move(blocked);
    }
    for (const ValueId result : source_.results) graph_.results.push_back(renamed_[result]);
    return std::move(graph_);
  }

 private:
  static constexpr ValueId kNotYet = -1;

  void copy(Node node) {
    for (ValueId& input : node.inputs) input = renamed_[input];
    const Node& added = graph_.add(node.op, node.inputs, node.attributes, node.scope);
    for (size_t i = 0; i < added.outputs.size(); ++i) renamed_[node.outputs[i]] = added.outputs[i];
  }

  void merge(const std::vector<const Node*>& nodes) {
    Node bucket{Op::AllReduce, {}, {}, {}, {}};
    int64_t bytes = 0;
    for (const Node* node : nodes) {
      append(bucket.inputs, node->inputs);
      append(bucket.outputs, node->outputs);
      bytes += byte_size(source_.type(node->output()));
      if (bytes < kBucketBytes && node != nodes.back()) continue;
      copy(std::exchange(bucket, {Op::AllReduce, {}, {}, {}, {}}));
      bytes = 0;
    }
  }

  const Graph& source_;
  Graph graph_;
  std::vector<ValueId> renamed_;
};

}  // namespace

Graph bucket_all_reduces(const Graph& graph) { return Bucketer(graph).run(); }

}  // namespace lockstep
