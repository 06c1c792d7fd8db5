#include "graph/lazy.h"

#include <atomic>
#include <mutex>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "graph/autodiff.h"
#include "graph/bodies.h"

namespace lockstep {
namespace {

/// Threads may share tensors, and reading a value changes nodes.
std::recursive_mutex& lazy_mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

/// One tensor of each node behind `tensors` that `includes`, oldest first. It stops at the others.
std::vector<const Tensor*> nodes_behind(const TensorList& tensors,
                                        const std::function<bool(const LazyNode&)>& includes) {
  std::vector<const Tensor*> found;
  std::unordered_set<const LazyNode*> seen;
  const auto visit = [&](const TensorList& some) {
    for (const Tensor& tensor : some) {
      const LazyNode* node = LazyNode::of(tensor);
      require(node != nullptr, kStrayTensor);
      if (seen.insert(node).second && includes(*node)) found.push_back(&tensor);
    }
  };
  visit(tensors);
  for (size_t done = 0; done < found.size();) visit(LazyNode::of(*found[done++])->inputs);
  std::ranges::sort(found, {}, [](const Tensor* tensor) { return LazyNode::of(*tensor)->serial; });
  return found;
}

bool is_pending(const LazyNode& node) { return node.values.empty(); }

/// Copies of lazy nodes in the current trace.
class NodeCopies {
 public:
  /// `otherwise` stands in for a tensor whose node was not copied.
  explicit NodeCopies(std::function<Tensor(const Tensor&)> otherwise)
      : otherwise_(std::move(otherwise)) {}

  bool has(const Tensor& tensor) const { return copies_.contains(LazyNode::of(tensor)); }
  const TensorList& outputs_of(const LazyNode& node) const { return copies_.at(&node); }

  Tensor operator()(const Tensor& tensor) {
    if (has(tensor)) return copies_[LazyNode::of(tensor)][LazyNode::output_of(tensor)];
    Tensor& stand_in = stand_ins_[{LazyNode::of(tensor), LazyNode::output_of(tensor)}];
    if (!stand_in.defined()) stand_in = otherwise_(tensor);
    return stand_in;
  }

  void copy(const LazyNode& node) {
    TensorList inputs;
    for (const Tensor& input : node.inputs) inputs.push_back((*this)(input));
    const Trace::Scope scope(node.node.scope);
    copies_[&node] = copy_node(node.node, inputs);
  }

 private:
  std::function<Tensor(const Tensor&)> otherwise_;
  std::unordered_map<const LazyNode*, TensorList> copies_;
  std::map<std::pair<const LazyNode*, int>, Tensor> stand_ins_;
};

const Array& known_value_of(const Tensor& tensor) {
  return LazyNode::of(tensor)->values[LazyNode::output_of(tensor)];
}

/// Keeps the values of the nodes that something besides these nodes holds, so that no later read
/// computes them again.
void run_nodes(std::span<const Tensor* const> nodes, const GraphRunner& run) {
  std::unordered_map<const LazyNode*, int64_t> inner_holders;
  for (const Tensor* tensor : nodes) {
    for (const Tensor& input : LazyNode::of(*tensor)->inputs) ++inner_holders[LazyNode::of(input)];
  }
  std::vector<LazyNode*> kept;
  std::vector<Array> arguments;
  const Graph graph = trace_function({}, [&](const TensorList& /*none*/) {
    NodeCopies copies([&](const Tensor& known) {
      arguments.push_back(known_value_of(known));
      return Trace::current().parameter(Trace::type_of(known));
    });
    TensorList results;
    for (const Tensor* tensor : nodes) {
      LazyNode& node = *LazyNode::of(*tensor);
      copies.copy(node);
      if (LazyNode::holders_of(*tensor) == inner_holders[&node]) continue;
      kept.push_back(&node);
      append(results, copies.outputs_of(node));
    }
    return results;
  });
  const std::vector<Array> results = run(graph, arguments);
  auto next = results.begin();
  for (LazyNode* node : kept) {
    node->values.assign(next, next + std::ssize(node->types));
    next += std::ssize(node->types);
  }
}

/// A gradient may be asked for after a value was read, so nodes remember how they were made. A loop
/// that feeds each value to the next would then hold them all, so a long and costly past is cut.
void bound_history(const std::vector<const Tensor*>& nodes) {
  constexpr int kLeastReads = 8;
  constexpr int64_t kMostBytes = 64 << 20;
  constexpr int64_t kBytesOfNode = 1 << 10;
  std::unordered_set<const LazyNode*> fresh;
  std::vector<TensorList> forgotten;
  for (const Tensor* tensor : nodes) {
    LazyNode& node = *LazyNode::of(*tensor);
    fresh.insert(&node);
    int64_t own_bytes = kBytesOfNode;
    for (const Array& value : node.values) own_bytes += static_cast<int64_t>(value.byte_size());
    for (const Tensor& input : node.inputs) {
      const LazyNode& before = *LazyNode::of(input);
      const int reads = before.reads_behind + (fresh.contains(&before) ? 0 : 1);
      node.reads_behind = std::max(node.reads_behind, reads);
      node.bytes_behind = std::max(node.bytes_behind, before.bytes_behind + own_bytes);
    }
  }
  // `nodes` points into the inputs that go, so they are freed last.
  std::vector<LazyNode*> cut;
  for (const Tensor* tensor : nodes) {
    LazyNode* node = LazyNode::of(*tensor);
    if (!is_pending(*node) && node->reads_behind > kLeastReads && node->bytes_behind > kMostBytes)
      cut.push_back(node);
  }
  for (LazyNode* node : cut) {
    const auto is_remembered = [](const LazyNode& past) { return !past.is_forgotten; };
    for (const Tensor* past : nodes_behind(node->inputs, is_remembered))
      LazyNode::of(*past)->is_forgotten = true;
    forgotten.push_back(std::exchange(node->inputs, {}));
    node->node = {};
    node->reads_behind = 0;
    node->bytes_behind = 0;
    node->has_forgotten = true;
  }
}

}  // namespace

// Without recursion, since a chain may be longer than the stack is deep.
LazyNode::~LazyNode() {
  TensorList dying = std::move(inputs);
  while (!dying.empty()) {
    const Tensor last = std::move(dying.back());
    dying.pop_back();
    if (last.lazy_.use_count() != 1) continue;
    for (Tensor& input : std::exchange(last.lazy_->inputs, {})) dying.push_back(std::move(input));
  }
}

Tensor LazyNode::tensor_of(std::shared_ptr<LazyNode> node, int output) {
  Tensor tensor;
  tensor.lazy_ = std::move(node);
  tensor.id_ = output;
  return tensor;
}

TensorList LazyNode::record(Op op, const TensorList& inputs, Attributes attributes, Types types) {
  static std::atomic<int64_t> made = 0;
  const auto node = std::make_shared<LazyNode>();
  for (const Tensor& input : inputs) {
    require(input.lazy_ != nullptr, kStrayTensor);
    node->inputs.push_back(input.with_mask({}));
  }
  if (op == Op::Constant) {
    node->values = {std::get<Array>(attributes)};
    node->bytes_behind = byte_size(types[0]);
  }
  node->node = {op, {}, std::move(attributes), Trace::scope(), {}};
  node->types = std::move(types);
  node->serial = ++made;
  TensorList outputs;
  for (int i = 0; i < count_of(node->types); ++i) outputs.push_back(tensor_of(node, i));
  return outputs;
}

Tensor LazyNode::leaf(Array value, const void* origin) {
  Types types = {{value.dtype(), value.shape()}};
  Tensor tensor = record(Op::Constant, {}, std::move(value), std::move(types)).front();
  tensor.lazy_->origin = origin;
  return tensor;
}

Array LazyNode::evaluate(const Tensor& tensor, const GraphRunner& run) {
  // Planning takes more than twice as long for twice the nodes.
  constexpr size_t kMostNodes = 2048;
  const std::scoped_lock lock(lazy_mutex());
  const TensorList wanted = {tensor};
  const std::vector<const Tensor*> nodes = nodes_behind(wanted, is_pending);
  for (size_t first = 0; first < nodes.size(); first += kMostNodes)
    run_nodes(std::span(nodes).subspan(first, std::min(kMostNodes, nodes.size() - first)), run);
  bound_history(nodes);
  return known_value_of(tensor);
}

Tensor LazyNode::copy_into_trace(const Tensor& tensor) {
  const std::scoped_lock lock(lazy_mutex());
  NodeCopies copies(
      [](const Tensor& known) { return emit(Op::Constant, {}, known_value_of(known)); });
  const TensorList wanted = {tensor};
  for (const Tensor* pending : nodes_behind(wanted, is_pending)) copies.copy(*of(*pending));
  return copies(tensor);
}

// What lies between the inputs and the outputs is traced as a body, and that is played back.
TensorList LazyNode::backpropagate(const TensorList& outputs, const TensorList& cotangents,
                                   const TensorList& inputs) {
  const std::scoped_lock lock(lazy_mutex());
  std::unordered_set<const LazyNode*> sources;
  int64_t oldest = INT64_MAX;
  int64_t oldest_forgotten = INT64_MAX;
  for (const Tensor& input : inputs) {
    require(input.lazy_ != nullptr, kStrayTensor);
    sources.insert(of(input));
    oldest = std::min(oldest, of(input)->serial);
    if (of(input)->is_forgotten) oldest_forgotten = std::min(oldest_forgotten, of(input)->serial);
  }
  std::vector<bool> is_reached;
  const auto differentiate = [&](const TensorList& /*none*/) {
    NodeCopies copies([](const Tensor& outer) { return outer; });
    const auto varies = [&](const Tensor& x) { return copies.has(x) || sources.contains(of(x)); };
    const auto is_later = [&](const LazyNode& made) { return made.serial > oldest; };
    for (const Tensor* tensor : nodes_behind(outputs, is_later)) {
      const LazyNode& made = *of(*tensor);
      require(!made.has_forgotten || made.serial <= oldest_forgotten,
              "cannot take this gradient: it passes through many values that were read, and the "
              "older ones are forgotten. Take it before reading them, or inside a step");
      if (std::ranges::any_of(made.inputs, varies)) copies.copy(made);
    }
    const auto copies_of = [&](TensorList tensors) {
      for (Tensor& tensor : tensors) tensor = copies(tensor);
      return tensors;
    };
    TensorList found = lockstep::backpropagate(copies_of(outputs), cotangents, copies_of(inputs));
    for (const Tensor& part : found) is_reached.push_back(part.defined());
    std::erase_if(found, [](const Tensor& part) { return !part.defined(); });
    return found;
  };
  const TracedBodies body = trace_bodies({}, {differentiate});
  const TensorList parts = body.conclude(replay(body.graphs[0], body.operands({})));
  TensorList found;
  auto part = parts.begin();
  for (const bool reached : is_reached) found.push_back(reached ? *part++ : Tensor());
  return found;
}

std::multimap<const void*, Tensor> LazyNode::leaves_of(const Tensor& tensor) {
  const std::scoped_lock lock(lazy_mutex());
  std::multimap<const void*, Tensor> leaves;
  const TensorList wanted = {tensor};
  for (const Tensor* behind : nodes_behind(wanted, [](const LazyNode& /*node*/) { return true; })) {
    if (of(*behind)->origin != nullptr) leaves.emplace(of(*behind)->origin, *behind);
  }
  return leaves;
}

}  // namespace lockstep
