#include "graph/trace.h"

#include "core/fail.h"
#include "graph/lazy.h"
#include "graph/trace_budget.h"

namespace lockstep {
namespace {

thread_local Trace* current_trace = nullptr;
thread_local std::string current_scope;

bool has_no_elements(const Type& type) { return contains(type.shape, 0); }

/// What stands for a node with an empty operand or output. Nothing, if the node should stay.
TensorList without_empties(Op op, const TensorList& inputs, const Attributes& attributes,
                           const Types& outputs) {
  const OpRules& rules = rules_of(op);
  if (op == Op::Constant || std::holds_alternative<BodySpec>(attributes)) return {};
  if (!std::ranges::all_of(outputs, has_no_elements)) {
    if (rules.on_empty != nullptr) return {rules.on_empty(inputs, outputs[0], attributes)};
    if (rules.decompose != nullptr) return rules.decompose(inputs, attributes);
  }
  TensorList zeros;
  for (const Type& type : outputs) {
    zeros.push_back(has_no_elements(type)
                        ? emit(Op::Constant, {}, Array::zeros(type.shape, type.dtype))
                        : emit_filled(type.shape, 0, type.dtype));
  }
  return zeros;
}

}  // namespace

DType Tensor::dtype() const { return Trace::type_of(*this).dtype; }

const Shape& Tensor::shape() const { return Trace::type_of(*this).shape; }

Tensor Tensor::with_mask(const Tensor& mask) const {
  Tensor masked = *this;
  masked.mask_ = mask.defined() ? std::make_shared<const Tensor>(mask) : nullptr;
  return masked;
}

Trace::Session::Session(bool is_body)
    : trace_(std::make_shared<Trace>()), previous_(current_trace), previous_scope_(current_scope) {
  trace_->is_body_ = is_body;
  if (is_body) trace_->parent_ = current_trace;
  if (!is_body) current_scope.clear();
  current_trace = trace_.get();
}

Trace::Session::Session(Trace* trace)
    : trace_(trace != nullptr ? trace->shared_from_this() : nullptr),
      previous_(std::exchange(current_trace, trace)),
      previous_scope_(current_scope) {}

Trace::Session::~Session() {
  current_trace = previous_;
  current_scope = std::move(previous_scope_);
}

Trace::Scope::Scope(std::string name) : previous_(std::exchange(current_scope, std::move(name))) {}

Trace::Scope::~Scope() { current_scope = std::move(previous_); }

bool Trace::active() { return current_trace != nullptr; }

bool Trace::in_body() { return active() && current_trace->is_body_; }

const std::string& Trace::scope() { return current_scope; }

const Trace* Trace::outermost() {
  const Trace* trace = current_trace;
  while (trace != nullptr && trace->is_body_) trace = trace->parent_;
  return trace;
}

Trace& Trace::current() {
  require(active(), "nothing is being traced");
  return *current_trace;
}

const Type& Trace::type_of(const Tensor& tensor) {
  require(tensor.defined(), "the tensor is undefined");
  return tensor.lazy_ ? tensor.lazy_->types[tensor.id_] : tensor.trace_->graph_.type(tensor.id_);
}

const Node& Trace::producer_of(const Tensor& tensor) {
  require(tensor.defined(), "the tensor is undefined");
  return tensor.lazy_ ? tensor.lazy_->node : tensor.trace_->graph_.producer(tensor.id_);
}

Tensor Trace::operand_of(const Tensor& tensor, int index) {
  return tensor.lazy_ ? tensor.lazy_->inputs[index]
                      : tensor.trace_->tensor_of(producer_of(tensor).inputs[index]);
}

Tensor Trace::outside_of(const Tensor& tensor) {
  if (tensor.lazy_) return tensor;
  const auto found = tensor.trace_->captured_.find(tensor.id_);
  return found == tensor.trace_->captured_.end() ? tensor : outside_of(found->second);
}

std::optional<Graph> Trace::graph_of_constant(const Tensor& tensor) {
  Graph graph = tensor.trace_->graph_;
  graph.results = {tensor.id_};
  const std::vector<bool> is_used = ancestors_of(graph, graph.results);
  for (const ValueId parameter : std::exchange(graph.parameters, {})) {
    if (is_used[graph.producer_index(parameter)]) return std::nullopt;
  }
  return without_unused_nodes(graph);
}

Trace::CellUse& Trace::use_of(const Cell& cell) {
  for (CellUse& use : cell_uses_) {
    if (use.cell.key == cell.key) return use;
  }
  const Session around(parent_);
  const Tensor outside = read(cell);
  const ValueId parameter = graph_.add_parameter(type_of(outside));
  return cell_uses_.emplace_back(CellUse{cell, outside, parameter, parameter});
}

Tensor Trace::read(const Cell& cell) {
  return in_body() ? current_trace->tensor_of(current_trace->use_of(cell).latest) : cell.read();
}

// The gradient of a variable counts every read. A loop has one parameter for all of them.
void Trace::write(const Cell& cell, const Tensor& value) {
  const Tensor fresh = lockstep::emit(Op::StopGradient, {value});
  if (!in_body()) return cell.write(fresh);
  const ValueId assigned = current_trace->id_of(lockstep::emit(Op::Assign, {read(cell), fresh}));
  current_trace->use_of(cell).latest = assigned;
}

Tensor Trace::parameter(const Type& type) { return tensor_of(graph_.add_parameter(type)); }

TensorList Trace::emit(Op op, const TensorList& inputs, Attributes attributes, Types outputs) {
  TraceBudget::spend();
  Node node{op, {}, std::move(attributes), current_scope, {}};
  node.inputs.reserve(inputs.size());
  for (const Tensor& input : inputs) node.inputs.push_back(id_of(input));
  return tensors_of(graph_.add_typed(std::move(node), std::move(outputs)).outputs);
}

ValueId Trace::id_of(const Tensor& tensor) {
  require(tensor.defined(), "the tensor is undefined");
  if (tensor.trace_.get() == this) return tensor.id_;
  require(parent_ != nullptr || tensor.lazy_, kStrayTensor);
  const Tensor outer = parent_ != nullptr ? parent_->tensor_of(parent_->id_of(tensor)) : tensor;
  const auto key = std::pair<const void*, int>(outer.lazy_.get(), outer.id_);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  if (is_body_) {
    const ValueId parameter = graph_.add_parameter(type_of(outer));
    captured_[parameter] = outer;
    return known_[key] = parameter;
  }
  const Session here(this);
  imported_.push_back(outer);
  return known_[key] = LazyNode::copy_into_trace(outer).id_;
}

Tensor Trace::tensor_of(ValueId value) {
  Tensor tensor;
  tensor.trace_ = shared_from_this();
  tensor.id_ = value;
  return tensor;
}

TensorList Trace::tensors_of(const std::vector<ValueId>& values) {
  TensorList tensors;
  tensors.reserve(values.size());
  for (const ValueId value : values) tensors.push_back(tensor_of(value));
  return tensors;
}

Graph Trace::finish(const TensorList& results) {
  for (const Tensor& result : results) graph_.results.push_back(id_of(result));
  return graph_;
}

Types types_of(const TensorList& tensors) {
  Types types;
  types.reserve(tensors.size());
  for (const Tensor& tensor : tensors) types.push_back(Trace::type_of(tensor));
  return types;
}

TensorList emit_many(Op op, const TensorList& inputs, Attributes attributes) {
  const Types operands = types_of(inputs);
  Types outputs = infer_types(op, operands, attributes);
  if (outputs.empty()) return {};
  if (std::ranges::any_of(operands, has_no_elements) ||
      std::ranges::any_of(outputs, has_no_elements)) {
    TensorList folded = without_empties(op, inputs, attributes, outputs);
    if (!folded.empty()) return folded;
  }
  return Trace::active()
             ? current_trace->emit(op, inputs, std::move(attributes), std::move(outputs))
             : LazyNode::record(op, inputs, std::move(attributes), std::move(outputs));
}

Tensor emit(Op op, const TensorList& inputs, Attributes attributes) {
  return emit_many(op, inputs, std::move(attributes)).front();
}

Tensor emit_reshape(const Tensor& x, const Shape& shape) {
  return emit(Op::Reshape, {x}, resolve_reshape(x.shape(), shape));
}

Tensor emit_filled(const Shape& shape, double value, DType dtype) {
  return emit(Op::Broadcast, {emit(Op::Constant, {}, Array::full({}, value, dtype))}, shape);
}

Graph trace_function(const std::vector<Type>& parameters, const TracedFunction& function) {
  const Trace::Session trace;
  TensorList arguments;
  for (const Type& type : parameters) arguments.push_back(trace->parameter(type));
  return trace->finish(function(arguments));
}

TensorList copy_node(const Node& node, const TensorList& inputs) {
  return emit_many(node.op, inputs, node.attributes);
}

TensorList replay(const Graph& graph, const TensorList& arguments, const NodeRewrite& rewrite) {
  TensorList values(graph.value_count());
  const auto look_up = [&](const std::vector<ValueId>& ids) {
    TensorList found;
    for (const ValueId id : ids) found.push_back(values[id]);
    return found;
  };
  for (size_t i = 0; i < arguments.size(); ++i) values[graph.parameters[i]] = arguments[i];
  for (const Node& node : graph.nodes()) {
    if (node.op == Op::Parameter) continue;
    const Trace::Scope scope(node.scope);
    const TensorList outputs = rewrite(node, look_up(node.inputs));
    for (size_t i = 0; i < outputs.size(); ++i) values[node.outputs[i]] = outputs[i];
  }
  return look_up(graph.results);
}

Graph rewrite_nodes(const Graph& graph, const NodeRewrite& rewrite) {
  return trace_function(graph.types(graph.parameters), [&](const TensorList& arguments) {
    return replay(graph, arguments, rewrite);
  });
}

TensorList sublist(const TensorList& list, int first, int count) {
  return {list.begin() + first, count < 0 ? list.end() : list.begin() + first + count};
}

TensorList joined(std::initializer_list<TensorList> lists) {
  TensorList all;
  for (const TensorList& list : lists) append(all, list);
  return all;
}

}  // namespace lockstep
