#include "graph/trace.h"

#include "core/fail.h"
#include "graph/trace_budget.h"

namespace lockstep {
namespace {

thread_local Trace* current_trace = nullptr;

}  // namespace

DType Tensor::dtype() const { return Trace::type_of(*this).dtype; }

const Shape& Tensor::shape() const { return Trace::type_of(*this).shape; }

Tensor Tensor::with_mask(const Tensor& mask) const {
  Tensor masked = *this;
  masked.mask_ = mask.defined() ? std::make_shared<const Tensor>(mask) : nullptr;
  return masked;
}

Trace::Session::Session(bool nested) : trace_(std::make_shared<Trace>()), previous_(current_trace) {
  if (nested) {
    trace_->parent_ = &current();
    trace_->scope_ = current().scope_;
  }
  current_trace = trace_.get();
}

Trace::Session::Session(Trace& trace) : trace_(trace.shared_from_this()), previous_(current_trace) {
  current_trace = &trace;
}

Trace::Session::~Session() { current_trace = previous_; }

Trace::Scope::Scope(std::string name)
    : trace_(current()), previous_(std::exchange(trace_.scope_, std::move(name))) {}

Trace::Scope::~Scope() { trace_.scope_ = std::move(previous_); }

bool Trace::active() { return current_trace != nullptr; }

Trace& Trace::current() {
  require(active(),
          "tensors exist only inside a traced step: a layer's call, train_step, test_step or a "
          "function given to Strategy::compile");
  return *current_trace;
}

const Type& Trace::type_of(const Tensor& tensor) {
  require(tensor.defined(), "the tensor is undefined");
  return tensor.trace_->graph_.type(tensor.id_);
}

const Node& Trace::producer_of(const Tensor& tensor) {
  require(tensor.defined(), "the tensor is undefined");
  return tensor.trace_->graph_.producer(tensor.id_);
}

Tensor Trace::operand_of(const Tensor& tensor, int index) {
  return tensor.trace_->tensor_of(producer_of(tensor).inputs[index]);
}

Tensor Trace::parameter(const Type& type) { return tensor_of(graph_.add_parameter(type)); }

TensorList Trace::emit(Op op, const TensorList& inputs, Attributes attributes) {
  TraceBudget::spend();
  std::vector<ValueId> ids;
  ids.reserve(inputs.size());
  for (const Tensor& input : inputs) ids.push_back(id_of(input));
  return tensors_of(graph_.add(op, std::move(ids), std::move(attributes), scope_).outputs);
}

ValueId Trace::id_of(const Tensor& tensor) {
  require(tensor.defined(), "the tensor is undefined");
  if (tensor.trace_.get() == this) return tensor.id_;
  require(parent_ != nullptr,
          "a tensor from another traced step or loop body was used here; keep values between "
          "steps in a Variable");
  const ValueId outer = parent_->id_of(tensor);
  const auto [entry, is_new] = captures_.try_emplace(outer);
  if (is_new) {
    entry->second = graph_.add_parameter(type_of(tensor));
    captured_.push_back(parent_->tensor_of(outer));
  }
  return entry->second;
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

TensorList emit_many(Op op, const TensorList& inputs, Attributes attributes) {
  return Trace::current().emit(op, inputs, std::move(attributes));
}

Tensor emit(Op op, const TensorList& inputs, Attributes attributes) {
  return emit_many(op, inputs, std::move(attributes)).front();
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

TensorList sublist(const TensorList& list, int first, int count) {
  return {list.begin() + first, count < 0 ? list.end() : list.begin() + first + count};
}

TensorList joined(std::initializer_list<TensorList> lists) {
  TensorList all;
  for (const TensorList& list : lists) append(all, list);
  return all;
}

}  // namespace lockstep
