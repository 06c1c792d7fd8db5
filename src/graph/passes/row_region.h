#pragma once

#include <optional>

#include "graph/graph.h"

namespace lockstep {

/// The nodes from a product that makes logits up to the last that reads a value as large, if they
/// all treat the product's rows apart. A value has those rows on one or more leading axes.
class RowRegion {
 public:
  struct Cut {
    /// Whether each operand is cut into chunks of rows, rather than needed whole.
    std::vector<bool> operands;
    /// Whether the result is a sum over the rows.
    bool sums = false;
  };

  /// Nothing, unless a softmax follows and no value as large as the logits is needed outside.
  static std::optional<RowRegion> after(const Graph& graph, int product);

  int64_t rows() const { return rows_; }
  /// How many leading axes hold the rows; 0 if none do.
  int row_axes(const Shape& shape) const;
  /// Set for the nodes that run on chunks. Those that the product does not lead to, such as a
  /// one-hot of the labels, may also run outside.
  const std::optional<Cut>& cut(int node) const { return cuts_[node]; }
  bool follows_product(int node) const { return follows_[node]; }
  /// The values that it makes and other nodes read.
  const std::vector<ValueId>& outputs() const { return outputs_; }

 private:
  RowRegion(const Graph& graph, int product);

  bool is_large(ValueId value) const { return graph_->elements(value) == size_; }
  std::vector<bool> find_members() const;
  std::optional<Cut> cut_along(const Node& node, int operand) const;
  bool cut_members(const std::vector<bool>& members);
  void add_large_sources();
  bool find_outputs();

  const Graph* graph_;
  int product_;
  int64_t rows_, size_;
  std::vector<bool> follows_;
  std::vector<std::optional<Cut>> cuts_;
  std::vector<ValueId> outputs_;
};

}  // namespace lockstep
