#pragma once

#include "graph/trace.h"

// Outside a step, each op makes one of these nodes, and they run when a value is read.
namespace lockstep {

inline constexpr std::string_view kStrayTensor =
    "a tensor from another traced step or from a body was used here; keep values between steps in "
    "a Variable, and return from a body what is needed after it";

/// Gives the results of a graph, from its arguments.
using GraphRunner = std::function<std::vector<Array>(const Graph&, const std::vector<Array>&)>;

struct LazyNode {
  LazyNode() = default;
  ~LazyNode();
  LazyNode(const LazyNode&) = delete;
  LazyNode& operator=(const LazyNode&) = delete;

  static TensorList record(Op op, const TensorList& inputs, Attributes attributes, Types types);
  /// A tensor with a known value, which it keeps. `origin` names it for `leaves_of`.
  static Tensor leaf(Array value, const void* origin);
  /// Null for a tensor of a trace.
  static LazyNode* of(const Tensor& tensor) { return tensor.lazy_.get(); }
  static int output_of(const Tensor& tensor) { return tensor.id_; }
  static int64_t holders_of(const Tensor& tensor) { return tensor.lazy_.use_count(); }
  static Tensor tensor_of(std::shared_ptr<LazyNode> node, int output);

  /// Shares the node's memory.
  static Array evaluate(const Tensor& tensor, const GraphRunner& run);
  /// The same computation in the current trace, from the values that are known.
  static Tensor copy_into_trace(const Tensor& tensor);
  static TensorList backpropagate(const TensorList& outputs, const TensorList& cotangents,
                                  const TensorList& inputs);
  /// The leaves that `tensor` depends on, by their origin.
  static std::multimap<const void*, Tensor> leaves_of(const Tensor& tensor);

  /// Only its op, attributes and scope.
  Node node;
  TensorList inputs;
  Types types;
  /// Empty until they are computed, and after that unless something may read them again.
  std::vector<Array> values;
  /// Later nodes have larger ones.
  int64_t serial = 0;
  const void* origin = nullptr;
  /// Along the costliest path to it: the reads of a value, and the memory that they hold.
  int reads_behind = 0;
  int64_t bytes_behind = 0;
  bool has_forgotten = false;
  /// Whether it is in the past that some node has forgotten.
  bool is_forgotten = false;
};

}  // namespace lockstep
