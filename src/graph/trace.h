#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "graph/op_rules.h"

namespace lockstep {

/// Records the ops that run on this thread into a graph.
class Trace : public std::enable_shared_from_this<Trace> {
 public:
  /// Makes a trace the current one for as long as it lives.
  class Session {
   public:
    /// A nested trace, such as a loop body, may use tensors of the current one.
    explicit Session(bool nested = false);
    /// Goes back to a trace that is still open.
    explicit Session(Trace& trace);
    ~Session();
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;

    Trace* operator->() const { return trace_.get(); }
    Trace& operator*() const { return *trace_; }

   private:
    std::shared_ptr<Trace> trace_;
    Trace* previous_;
  };

  /// Labels the nodes made while it lives.
  class Scope {
   public:
    explicit Scope(std::string name);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Trace& trace_;
    std::string previous_;
  };

  /// Throws if nothing is being traced.
  static Trace& current();
  static bool active();
  static const Type& type_of(const Tensor& tensor);
  static const Node& producer_of(const Tensor& tensor);
  /// An operand of the node that made `tensor`.
  static Tensor operand_of(const Tensor& tensor, int index);

  const Graph& graph() const { return graph_; }
  const std::string& scope() const { return scope_; }
  Tensor parameter(const Type& type);
  TensorList emit(Op op, const TensorList& inputs, Attributes attributes);

  /// The tensor's value here. One from an enclosing trace becomes a new parameter.
  ValueId id_of(const Tensor& tensor);
  Tensor tensor_of(ValueId value);
  TensorList tensors_of(const std::vector<ValueId>& values);
  /// The outer tensors that became parameters, in order.
  const TensorList& captured() const { return captured_; }

  Graph finish(const TensorList& results);

 private:
  Graph graph_;
  Trace* parent_ = nullptr;
  std::string scope_;
  TensorList captured_;
  std::map<ValueId, ValueId> captures_;
};

/// Adds a node with one output to the current trace.
Tensor emit(Op op, const TensorList& inputs, Attributes attributes = {});
TensorList emit_many(Op op, const TensorList& inputs, Attributes attributes = {});

using TracedFunction = std::function<TensorList(const TensorList&)>;
Graph trace_function(const std::vector<Type>& parameters, const TracedFunction& function);

/// Gives the outputs of one node, from its inputs in the current trace.
using NodeRewrite = std::function<TensorList(const Node& node, const TensorList& inputs)>;
TensorList copy_node(const Node& node, const TensorList& inputs);
/// Plays `graph` into the current trace, node by node, and returns its results.
TensorList replay(const Graph& graph, const TensorList& arguments,
                  const NodeRewrite& rewrite = copy_node);

/// `count` tensors of a list, from `first`; all the rest by default.
TensorList sublist(const TensorList& list, int first, int count = -1);
TensorList joined(std::initializer_list<TensorList> lists);

}  // namespace lockstep
