#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "graph/op_rules.h"

namespace lockstep {

/// A value that traced code may replace as it goes: a variable, or the fault code. A body that
/// writes one gets it as a parameter and gives it back as a result.
struct Cell {
  const void* key = nullptr;
  // These are called outside all bodies.
  std::function<Tensor()> read{};
  std::function<void(const Tensor&)> write{};
  /// Optional. Follows the last write of a body.
  std::function<void()> settle{};
};

/// Records the ops that run on this thread into a graph. While there is none, ops are lazy.
class Trace : public std::enable_shared_from_this<Trace> {
 public:
  /// Makes a trace the current one for as long as it lives.
  class Session {
   public:
    /// A body may use the tensors and cells of the code around it.
    explicit Session(bool is_body = false);
    /// Goes back to a trace that is still open, or to none.
    explicit Session(Trace* trace);
    ~Session();
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;

    Trace* operator->() const { return trace_.get(); }
    Trace& operator*() const { return *trace_; }

   private:
    std::shared_ptr<Trace> trace_;
    Trace* previous_;
    std::string previous_scope_;
  };

  /// Labels the nodes made while it lives.
  class Scope {
   public:
    explicit Scope(std::string name);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    std::string previous_;
  };

  /// How a body has used a cell.
  struct CellUse {
    Cell cell;
    Tensor outside;
    ValueId parameter = -1;
    ValueId latest = -1;
  };

  /// Throws if nothing is being traced.
  static Trace& current();
  static bool active();
  static bool in_body();
  /// The trace around all bodies. Null where the code around them is lazy.
  static const Trace* outermost();
  static const std::string& scope();
  static const Type& type_of(const Tensor& tensor);
  static const Node& producer_of(const Tensor& tensor);
  /// An operand of the node that made `tensor`.
  static Tensor operand_of(const Tensor& tensor, int index);
  /// The tensor from outside a body that this one stands for; or else itself.
  static Tensor outside_of(const Tensor& tensor);

  /// The graph whose one result is a traced tensor, if that depends on no parameter.
  static std::optional<Graph> graph_of_constant(const Tensor& tensor);

  static Tensor read(const Cell& cell);
  /// No gradient flows into the value.
  static void write(const Cell& cell, const Tensor& value);

  const Graph& graph() const { return graph_; }
  Tensor parameter(const Type& type);
  TensorList emit(Op op, const TensorList& inputs, Attributes attributes, Types outputs);

  /// The tensor's value here. In a body, one from outside becomes a new parameter.
  ValueId id_of(const Tensor& tensor);
  Tensor tensor_of(ValueId value);
  TensorList tensors_of(const std::vector<ValueId>& values);
  /// The outer tensors that became parameters, by parameter.
  const std::map<ValueId, Tensor>& captured() const { return captured_; }
  CellUse& use_of(const Cell& cell);
  std::deque<CellUse>& cell_uses() { return cell_uses_; }

  Graph finish(const TensorList& results);

 private:
  Graph graph_;
  bool is_body_ = false;
  Trace* parent_ = nullptr;
  std::map<ValueId, Tensor> captured_;
  /// The values here of tensors from elsewhere.
  std::map<std::pair<const void*, int>, ValueId> known_;
  /// Lazy tensors that were copied in. They are kept, so that their addresses stay theirs.
  TensorList imported_;
  std::deque<CellUse> cell_uses_;
};

/// Adds a node with one output to the current trace, or makes a lazy one.
Tensor emit(Op op, const TensorList& inputs, Attributes attributes = {});
TensorList emit_many(Op op, const TensorList& inputs, Attributes attributes = {});
Types types_of(const TensorList& tensors);

// graph/ comes before ops/, so it emits these few by hand.
Tensor emit_reshape(const Tensor& x, const Shape& shape);
Tensor emit_filled(const Shape& shape, double value, DType dtype);

using TracedFunction = std::function<TensorList(const TensorList&)>;
Graph trace_function(const Types& parameters, const TracedFunction& function);

/// Gives the outputs of one node, from its inputs in the current trace.
using NodeRewrite = std::function<TensorList(const Node& node, const TensorList& inputs)>;
TensorList copy_node(const Node& node, const TensorList& inputs);
/// Plays `graph` into the current trace, node by node, and returns its results.
TensorList replay(const Graph& graph, const TensorList& arguments,
                  const NodeRewrite& rewrite = copy_node);
/// A new graph with the same parameters, from such a replay.
Graph rewrite_nodes(const Graph& graph, const NodeRewrite& rewrite);

/// `count` tensors of a list, from `first`; all the rest by default.
TensorList sublist(const TensorList& list, int first, int count = -1);
TensorList joined(std::initializer_list<TensorList> lists);

}  // namespace lockstep
