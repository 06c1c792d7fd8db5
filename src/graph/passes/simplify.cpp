#include <optional>
#include <unordered_map>

#include "core/fail.h"
#include "graph/op_rules.h"
#include "graph/passes/passes.h"

namespace lockstep {
namespace {

/// Builds a graph in which each node is in its simplest form, and stands once.
class Simplifier {
 public:
  explicit Simplifier(bool may_round_otherwise = false)
      : may_round_otherwise_(may_round_otherwise) {}

  Graph run(const Graph& source) {
    std::vector<ValueId> renamed(source.value_count());
    for (const ValueId parameter : source.parameters) {
      renamed[parameter] = graph_.add_parameter(source.type(parameter));
    }
    for (const Node& node : source.nodes()) {
      if (node.op == Op::Parameter) continue;
      std::vector<ValueId> inputs;
      for (const ValueId input : node.inputs) inputs.push_back(renamed[input]);
      scope_ = node.scope;
      const std::vector<ValueId> outputs = add_outputs(node, inputs);
      for (size_t i = 0; i < outputs.size(); ++i) renamed[node.outputs[i]] = outputs[i];
    }
    for (const ValueId result : source.results) graph_.results.push_back(renamed[result]);
    return std::move(graph_);
  }

 private:
  using Maybe = std::optional<ValueId>;

  std::vector<ValueId> add_outputs(const Node& node, const std::vector<ValueId>& inputs) {
    if (node.bodies() != nullptr || node.op == Op::Private) {
      const auto simplified = [](const Graph& body) { return Simplifier().run(body); };
      return graph_.add(node.op, inputs, with_bodies(node, simplified), scope_).outputs;
    }
    if (node.outputs.size() > 1) return add_once(node.op, inputs, node.attributes);
    return {add(node.op, inputs, node.attributes)};
  }

  ValueId add(Op op, const std::vector<ValueId>& inputs, const Attributes& attributes = {}) {
    const Maybe simpler = rules_of(op).elementwise ? simplify_elementwise(op, inputs, attributes)
                                                   : simplify_movement(op, inputs, attributes);
    return simpler ? *simpler : add_once(op, inputs, attributes).front();
  }

  const std::vector<ValueId>& add_once(Op op, const std::vector<ValueId>& inputs,
                                       const Attributes& attributes) {
    std::string key = text("{} {} {}", static_cast<int>(op), join(inputs), describe(attributes));
    if (const auto* value = std::get_if<Array>(&attributes)) {
      key += to_string(Type{value->dtype(), value->shape()});
      key += value->size() <= 1
                 ? std::string(reinterpret_cast<const char*>(value->bytes()), value->byte_size())
                 : std::to_string(reinterpret_cast<std::uintptr_t>(value->bytes()));
    }
    const auto [entry, is_new] = known_.try_emplace(std::move(key));
    if (is_new) entry->second = &graph_.add(op, inputs, attributes, scope_);
    return entry->second->outputs;
  }

  /// The value that fills a tensor, if it is one constant.
  std::optional<double> filler(ValueId value) const {
    const Node* node = &graph_.producer(value);
    while (node->op == Op::Broadcast || node->op == Op::Reshape)
      node = &graph_.producer(node->inputs[0]);
    if (node->op != Op::Constant || node->get<Array>().size() != 1) return std::nullopt;
    return node->get<Array>().item();
  }

  Maybe simplify_elementwise(Op op, const std::vector<ValueId>& in, const Attributes& attributes) {
    if (op == Op::StopGradient || op == Op::Assign || op == Op::Shortcut) return in.back();
    if (op == Op::Convert && std::get<DType>(attributes) == graph_.type(in[0]).dtype) return in[0];
    if (op == Op::Neg && graph_.producer(in[0]).op == Op::Neg)
      return graph_.producer(in[0]).inputs[0];
    if ((op == Op::Add || op == Op::Sub) && filler(in[1]) == 0.0) return in[0];
    if ((op == Op::Mul || op == Op::Div) && filler(in[1]) == 1.0) return in[0];
    if (op == Op::Add && filler(in[0]) == 0.0) return in[1];
    if (op == Op::Mul && filler(in[0]) == 1.0) return in[1];
    if (op == Op::Select && filler(in[0])) return filler(in[0]) != 0.0 ? in[1] : in[2];
    if (const Maybe folded = fold_scalars(op, in)) return folded;
    return compute_before_broadcast(op, in, attributes);
  }

  /// Only ops that a double, rounded once more, gives as every device does.
  Maybe fold_scalars(Op op, const std::vector<ValueId>& in) {
    const Type& type = graph_.type(in[0]);
    if (type.dtype != DType::Float32 || !type.shape.empty() || !filler(in[0]) || !filler(in.back()))
      return std::nullopt;
    const double a = filler(in[0]).value_or(0);
    const double b = filler(in.back()).value_or(0);
    const auto constant = [&](double value) {
      return add(Op::Constant, {}, Array::full({}, value, type.dtype));
    };
    switch (op) {
      case Op::Neg: return constant(-a);
      case Op::Add: return constant(a + b);
      case Op::Sub: return constant(a - b);
      case Op::Mul: return constant(a * b);
      case Op::Div: return constant(a / b);
      default: return std::nullopt;
    }
  }

  /// op(broadcast(a), broadcast(b)) becomes broadcast(op(a, b)), on fewer elements.
  Maybe compute_before_broadcast(Op op, const std::vector<ValueId>& in,
                                 const Attributes& attributes) {
    Shape small;
    for (const ValueId input : in) {
      const Node& producer = graph_.producer(input);
      if (producer.op != Op::Broadcast) return std::nullopt;
      const Shape& shape = graph_.shape(producer.inputs[0]);
      if (!small.empty() && !shape.empty() && shape != small) return std::nullopt;
      if (!shape.empty()) small = shape;
    }
    std::vector<ValueId> operands;
    for (const ValueId input : in)
      operands.push_back(add(Op::Broadcast, {graph_.producer(input).inputs[0]}, small));
    return add(Op::Broadcast, {add(op, operands, attributes)}, graph_.shape(in[0]));
  }

  Maybe simplify_movement(Op op, const std::vector<ValueId>& in, const Attributes& attributes) {
    constexpr std::array kMovers = {Op::Reshape, Op::Broadcast, Op::Transpose, Op::Reverse,
                                    Op::Slice,   Op::Pad,       Op::ReduceSum, Op::ReduceMax};
    if (op == Op::Concat && in.size() == 1) return in[0];
    if (!contains(kMovers, op)) return std::nullopt;
    const Shape shape = rules_of(op).infer(graph_.types(in), attributes).front().shape;
    const Node& source = graph_.producer(in[0]);
    const bool reorders = op == Op::Transpose || op == Op::Reverse;
    if (!reorders && shape == graph_.shape(in[0])) return in[0];

    if (op == Op::Broadcast && shape.elements() == graph_.elements(in[0]))
      return add(Op::Reshape, in, shape);
    const bool only_copies = op != Op::Pad && op != Op::ReduceSum;
    if (only_copies && source.op == Op::Broadcast && graph_.shape(source.inputs[0]).empty()) {
      return add(Op::Broadcast, source.inputs, shape);
    }
    if (op == Op::ReduceSum && may_round_otherwise_)
      return sum_before_scaling(in[0], std::get<Axes>(attributes), shape);
    if (op == Op::Transpose) return simplify_transpose(in[0], std::get<Axes>(attributes), shape);
    if (op == source.op && (op == Op::Reshape || op == Op::Broadcast))
      return add(op, source.inputs, shape);
    if (op == Op::Broadcast && graph_.elements(in[0]) == 1 && !graph_.shape(in[0]).empty()) {
      return add(op, {add(Op::Reshape, in, Shape())}, shape);
    }
    return std::nullopt;
  }

  /// A product as (x, factor), if the factor is a broadcast that is constant along `axes`.
  std::optional<std::pair<ValueId, ValueId>> as_scaled(ValueId value, const Axes& axes) const {
    const Node& product = graph_.producer(value);
    if (product.op != Op::Mul || graph_.producer(product.inputs[1]).op != Op::Broadcast)
      return std::nullopt;
    const ValueId factor = graph_.producer(product.inputs[1]).inputs[0];
    const Shape& shape = graph_.shape(factor);
    if (shape.empty() || std::ranges::any_of(axes, [&](int axis) { return shape[axis] != 1; }))
      return std::nullopt;
    return std::pair(product.inputs[0], factor);
  }

  /// sum(x * c) becomes sum(x) * c, and sum(x * c * y) becomes sum(x * y) * c. The gradient of a
  /// normalization then shares its sums with those of its scale and shift.
  Maybe sum_before_scaling(ValueId value, const Axes& axes, const Shape& shape) {
    const Node& product = graph_.producer(value);
    auto scaled = as_scaled(value, axes);
    if (!scaled && product.op == Op::Mul) {
      scaled = as_scaled(product.inputs[0], axes);
      if (scaled) scaled->first = add(Op::Mul, {scaled->first, product.inputs[1]});
    }
    if (!scaled) return std::nullopt;
    return add(Op::Mul, {add(Op::ReduceSum, {scaled->first}, axes),
                         add(Op::Broadcast, {scaled->second}, shape)});
  }

  Maybe simplify_transpose(ValueId input, const Axes& order, const Shape& shape) {
    const Node& source = graph_.producer(input);
    if (source.op == Op::Transpose) {
      Axes combined;
      for (const int axis : order) combined.push_back(source.get<Axes>()[axis]);
      return add(Op::Transpose, source.inputs, combined);
    }
    Axes moved = order;
    std::erase_if(moved, [&](int axis) { return graph_.shape(input)[axis] == 1; });
    if (std::is_sorted(moved.begin(), moved.end())) return add(Op::Reshape, {input}, shape);
    return std::nullopt;
  }

  bool may_round_otherwise_;
  Graph graph_;
  std::string scope_;
  std::unordered_map<std::string, const Node*> known_;
};

}  // namespace

Graph simplify(const Graph& graph) { return prune(Simplifier().run(graph)); }

Graph simplify_sums(const Graph& graph) { return prune(Simplifier(true).run(graph)); }

}  // namespace lockstep
