#include "graph/passes/shard.h"

#include <list>

#include "graph/parts.h"
#include "graph/passes/part_ops.h"
#include "graph/passes/passes.h"

namespace lockstep {
namespace {

/// An op that uses a weight soon after another did finds it still gathered, as in an unrolled RNN.
constexpr size_t kKeptGathers = 3;
/// A loop with so few, as an RNN has, gets them gathered. One around a whole model gathers inside.
constexpr int kMostWeightsGatheredForLoop = 4;

/// Plays a replica's graph into the current trace.
class Sharder {
 public:
  Sharder(const Graph& graph, const ShardPlan& plan)
      : graph_(graph), plan_(plan), values_(graph.value_count()) {
    std::vector<bool> varying;
    for (size_t i = 0; i < plan.parameters.size(); ++i) {
      const ShardedParameter& given = plan.parameters[i];
      const Type& type = graph.type(graph.parameters[i]);
      define(graph.parameters[i], given.is_part,
             Trace::current().parameter(given.is_part ? part_type(type, plan.replicas) : type));
      values_[graph.parameters[i]].is_data = given.is_data;
      varying.push_back(given.varies);
    }
    varies_ = find_varying(graph, varying);
    for (const Node& node : graph.nodes()) {
      if (is_scattered(node)) sums_of_[node.inputs[0]] = node.output();
    }
    for (const Node& node : graph.nodes()) {
      const Trace::Scope scope(node.scope);
      if (node.op != Op::Parameter) play(node);
      // At once, so that no replica holds the whole of several gradients.
      for (const ValueId output : node.outputs) {
        if (const auto sum = sums_of_.find(output); sum != sums_of_.end())
          define(sum->second, true, scatter_sum(whole(output), plan.replicas));
      }
    }
  }

  bool is_part(ValueId value) const { return values_[value].kind == Kind::Part; }

  TensorList results(const std::vector<bool>& as_parts) {
    anchor_ = {};
    return operands(graph_.results, as_parts);
  }

 private:
  enum class Kind : std::uint8_t {
    Whole,
    Part,
    /// Such as a transposed weight. It is made again for each use, so that it need not be kept.
    Remade,
  };
  struct Value {
    Kind kind = Kind::Whole;
    bool is_data = false;
    Tensor whole{};
    Tensor part{};
  };

  void define(ValueId id, bool as_part, const Tensor& tensor) {
    values_[id].kind = as_part ? Kind::Part : Kind::Whole;
    (as_part ? values_[id].part : values_[id].whole) = tensor;
  }

  template <class Test>
  bool any_input(const Node& node, const Test& test) const {
    return std::ranges::any_of(node.inputs, [&](ValueId id) { return test(values_[id]); });
  }

  bool is_scattered(const Node& node) const {
    return node.op == Op::AllReduce && is_float(graph_.type(node.output()).dtype) &&
           plan_.scattered_sizes.contains(graph_.elements(node.output()));
  }

  void play(const Node& node) {
    const bool is_data = any_input(node, [](const Value& value) { return value.is_data; });
    for (const ValueId output : node.outputs) values_[output].is_data = is_data;
    if (is_part(node.output())) return;
    remade_.clear();
    const int64_t gathers_before = gathers_;
    if (!play_on_parts(node) && !put_off(node)) {
      const TensorList outputs = copy_node(node, operands(node.inputs, {}));
      for (size_t i = 0; i < outputs.size(); ++i) define(node.outputs[i], false, outputs[i]);
    }
    if (gathers_ > gathers_before) move_anchor(node);
  }

  // The next gather waits for the operand of this one's user. So it can overlap that op, and no
  // compiler can merge it with the forward pass's or start all of them at once.
  void move_anchor(const Node& user) {
    ValueId latest = -1;
    for (const ValueId input : user.inputs) {
      if (values_[input].kind == Kind::Whole && values_[input].is_data)
        latest = std::max(latest, input);
    }
    if (latest >= 0) anchor_ = values_[latest].whole;
  }

  bool play_on_parts(const Node& node) {
    if (!any_input(node, [](const Value& value) { return value.kind == Kind::Part; })) return false;
    if (node.bodies() != nullptr) return play_bodies(node);
    const ValueId output = node.output();
    const Shape& shape = graph_.shape(output);
    if (node.op == Op::Reshape) {
      define(output, true, emit_reshape(part(node.inputs[0]), part_shape(shape, plan_.replicas)));
    } else if ((node.op == Op::ReduceSum || node.op == Op::ReduceMax) && shape.elements() == 1) {
      const ValueId input = node.inputs[0];
      const Tensor total =
          reduce_parts(node.op, part(input), graph_.elements(input), plan_.replicas);
      define(output, false, emit_reshape(total, shape));
    } else if (is_elementwise(node) && !varies_[output]) {
      define(output, true, on_parts(node));
    }
    return values_[output].part.defined() || values_[output].whole.defined();
  }

  static bool is_elementwise(const Node& node) {
    return rules_of(node.op).elementwise && node.outputs.size() == 1;
  }

  Tensor on_parts(const Node& node) {
    return copy_node(node, operands(node.inputs, std::vector(node.inputs.size(), true)))[0];
  }

  bool put_off(const Node& node) {
    using enum Op;
    const bool is_cheap =
        is_elementwise(node) ||
        contains(std::array{Reshape, Broadcast, Transpose, Reverse, Slice, Pad, Concat}, node.op);
    if (!is_cheap || !any_input(node, [](const Value& x) { return x.kind != Kind::Whole; }) ||
        any_input(node, [](const Value& x) { return x.kind == Kind::Whole && x.is_data; }))
      return false;
    values_[node.output()].kind = Kind::Remade;
    return true;
  }

  TensorList operands(const std::vector<ValueId>& ids, const std::vector<bool>& as_parts) {
    TensorList found;
    for (size_t i = 0; i < ids.size(); ++i)
      found.push_back(i < as_parts.size() && as_parts[i] ? part(ids[i]) : whole(ids[i]));
    return found;
  }

  Tensor whole(ValueId id) {
    const Node& node = graph_.producer(id);
    if (values_[id].kind == Kind::Whole) return values_[id].whole;
    if (is_part(id) && node.op != Op::Reshape) return gathered(id);
    if (!remade_.contains(id)) remade_[id] = copy_node(node, operands(node.inputs, {}))[0];
    return remade_[id];
  }

  Tensor gathered(ValueId id) {
    const auto kept = std::ranges::find(kept_, id, &std::pair<ValueId, Tensor>::first);
    if (kept != kept_.end()) {
      kept_.splice(kept_.begin(), kept_, kept);
    } else {
      ++gathers_;
      kept_.emplace_front(
          id, gather_parts(values_[id].part, graph_.shape(id), plan_.replicas, anchor_));
      if (kept_.size() > kKeptGathers) kept_.pop_back();
    }
    return kept_.front().second;
  }

  // What depends on whole weights alone, as their decay does, is computed for the part alone too.
  Tensor part(ValueId id) {
    Value& value = values_[id];
    if (value.part.defined()) return value.part;
    const Node& node = graph_.producer(id);
    const Shape shape = part_shape(graph_.shape(id), plan_.replicas);
    if (node.op == Op::Broadcast && graph_.elements(node.inputs[0]) == 1)
      return value.part = emit(Op::Broadcast, {emit_reshape(whole(node.inputs[0]), {})}, shape);
    if (is_elementwise(node) && !value.is_data) return value.part = on_parts(node);
    return value.part = cut_own_part(whole(id), plan_.replicas);
  }

  /// What the bodies of a node get in parts. Nothing, if it is better that they get all whole.
  std::optional<ShardPlan> plan_of_bodies(const Node& node) const {
    const BodySpec& spec = *node.bodies();
    std::vector<bool> varying;
    for (const ValueId input : node.inputs) varying.push_back(varies_[input]);
    varying = find_varying(spec, varying);
    ShardPlan inner{.replicas = plan_.replicas, .scattered_sizes = plan_.scattered_sizes};
    for (int i = 0; i < count_of(node.inputs); ++i) {
      inner.parameters.push_back(
          {is_part(node.inputs[i]) && !varying[i] && !spec.is_sequence(i), varying[i],
           values_[node.inputs[i]].is_data || i < spec.carries + spec.sequences});
    }
    const auto parts = std::ranges::count_if(inner.parameters, &ShardedParameter::is_part);
    if (node.op != Op::Cond && parts <= kMostWeightsGatheredForLoop) return std::nullopt;
    inner.results.resize(node.outputs.size());
    for (int i = 0; i < spec.carries; ++i) inner.results[i] = inner.parameters[i].is_part;
    for (size_t branch = 0; node.op == Op::Cond && branch < spec.bodies.size(); ++branch) {
      const Graph& body = *spec.bodies[branch];
      const Trace::Session trial;
      const Sharder played(body, inner);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (played.is_part(body.results[i]) && !varies_[node.outputs[i]]) inner.results[i] = true;
      }
    }
    return inner;
  }

  bool play_bodies(const Node& node) {
    const std::optional<ShardPlan> inner = plan_of_bodies(node);
    if (!inner) return false;
    std::vector<bool> as_parts;
    for (const ShardedParameter& parameter : inner->parameters)
      as_parts.push_back(parameter.is_part);
    const TensorList outputs =
        emit_many(node.op, operands(node.inputs, as_parts),
                  with_bodies(node, [&](const Graph& body) { return shard(body, *inner); }));
    for (size_t i = 0; i < outputs.size(); ++i)
      define(node.outputs[i], inner->results[i], outputs[i]);
    return true;
  }

  const Graph& graph_;
  const ShardPlan& plan_;
  std::vector<Value> values_;
  std::vector<bool> varies_;
  /// The scattered sums, by their summands.
  std::map<ValueId, ValueId> sums_of_;
  /// The latest first.
  std::list<std::pair<ValueId, Tensor>> kept_;
  /// For the node that is being played.
  std::map<ValueId, Tensor> remade_;
  Tensor anchor_;
  int64_t gathers_ = 0;
};

}  // namespace

Graph shard(const Graph& graph, const ShardPlan& plan) {
  const Trace::Session trace;
  return simplify(trace->finish(Sharder(graph, plan).results(plan.results)));
}

}  // namespace lockstep
