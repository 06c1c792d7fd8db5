#pragma once

#include <deque>
#include <string>
#include <vector>

#include "graph/op.h"

namespace lockstep {

using ValueId = int;

struct Node {
  Op op = Op::Parameter;
  std::vector<ValueId> inputs;
  Attributes attributes;
  /// The layer that made the node, for profiles.
  std::string scope;
  std::vector<ValueId> outputs;

  ValueId output() const { return outputs.front(); }
  template <class T>
  const T& get() const {
    return std::get<T>(attributes);
  }
  /// Null unless the op has bodies.
  const BodySpec* bodies() const { return std::get_if<BodySpec>(&attributes); }
  /// Null unless it is an Op::Private of that class.
  template <class T>
  const T* as_private() const {
    const auto* own = std::get_if<std::shared_ptr<const PrivateOp>>(&attributes);
    return own != nullptr ? dynamic_cast<const T*>(own->get()) : nullptr;
  }
};

/// A program with static shapes. Each node comes after those it reads.
class Graph {
 public:
  /// Appends a node, after checking its operands against the op's shape rule.
  const Node& add(Op op, std::vector<ValueId> inputs, Attributes attributes = {},
                  std::string scope = {});
  /// Appends a node whose outputs are known to have these types.
  const Node& add_typed(Node node, Types outputs);
  ValueId add_parameter(const Type& type);

  // Deques, so that references survive while a pass appends.
  const std::deque<Node>& nodes() const { return nodes_; }
  int value_count() const { return count_of(values_); }
  const Type& type(ValueId value) const { return values_[value].type; }
  const Shape& shape(ValueId value) const { return type(value).shape; }
  int64_t elements(ValueId value) const { return shape(value).elements(); }
  int producer_index(ValueId value) const { return values_[value].node; }
  const Node& producer(ValueId value) const { return nodes_[producer_index(value)]; }
  std::vector<Type> types(const std::vector<ValueId>& values) const;

  std::vector<ValueId> parameters;
  std::vector<ValueId> results;

 private:
  struct Value {
    Type type;
    int node;
  };

  std::deque<Node> nodes_;
  std::deque<Value> values_;
};

/// Throws if the graph breaks a rule of the IR.
void verify(const Graph& graph);
std::string to_string(const Graph& graph);
/// Equal for two graphs only if they are the same program.
std::string fingerprint(const Graph& graph);

/// The attributes of `node`, with each body, if it has any, replaced by `change(body)`.
Attributes with_bodies(const Node& node, const std::function<Graph(const Graph&)>& change);
/// Whether a node of the graph, or of a body in it, satisfies `test`.
bool has_node(const Graph& graph, const std::function<bool(const Graph&, const Node&)>& test);
/// Whether one of them gives float16 or bfloat16.
bool makes_halves(const Graph& graph);

/// For each node, whether one of `values` depends on it.
std::vector<bool> ancestors_of(const Graph& graph, const std::vector<ValueId>& values);
/// With its parameters first, and only the nodes that its results need.
Graph without_unused_nodes(const Graph& graph);
/// The number of nodes, with those in bodies.
int program_size(const Graph& graph);

}  // namespace lockstep
