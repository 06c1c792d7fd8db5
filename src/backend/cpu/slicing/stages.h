#pragma once

#include "backend/cpu/slicing/slicing.h"

namespace lockstep::cpu {

/// How a node stands to the rows of the batch.
struct RowRule {
  enum class Kind : std::uint8_t { Whole, ByRows, SumOfRows };

  Kind kind = Kind::Whole;
  /// Those that each slice needs all of.
  std::vector<int> fixed_operands{};
  /// The rows of the batch that a slice should have, to be worth its pass over the weights.
  int64_t wanted_rows = 1;
  bool is_product = false;

  bool is_fixed(int operand) const { return contains(fixed_operands, operand); }
};

/// Orders a graph into stages. Odd ones run in slices, and even ones whole.
class Stages {
 public:
  Stages(const Graph& graph, const BatchParameters& batch, int64_t least_slices,
         const SlicingLimits& limits);

  int count() const { return count_; }
  int of(int node) const { return stages_[node]; }
  const RowRule& rule(int node) const { return rules_[node]; }
  bool is_sliced(int node) const { return rules_[node].kind != RowRule::Kind::Whole; }
  /// Whether a value is made slice by slice.
  bool is_in_slices(ValueId value) const {
    return rules_[graph_.producer_index(value)].kind == RowRule::Kind::ByRows;
  }
  /// Whether such a value reaches memory. Later stages compute the others again.
  bool is_stored(ValueId value) const { return stored_[value]; }
  bool comes_from_batch(ValueId value) const { return from_batch_[value]; }
  /// Whether the first axis can be cut where the batch is.
  bool has_rows(ValueId value) const {
    return !graph_.shape(value).empty() && graph_.shape(value)[0] % rows_ == 0;
  }

 private:
  RowRule structure_of(const Node& node) const;
  RowRule weigh(const Node& node, RowRule rule) const;
  void place(int index);
  void dissolve_idle_stages();
  void delay_lone_functions();
  void choose_stored_values();
  std::vector<ValueId> find_roots() const;
  ValueId origin(ValueId value) const;

  const Graph& graph_;
  int64_t rows_;
  int64_t least_slices_;
  SlicingLimits limits_;
  int count_ = 1;
  std::vector<bool> from_batch_;
  std::vector<RowRule> rules_;
  std::vector<int> stages_;
  /// For each value, the first stage that reads it and the last. Negative if a whole node does.
  std::vector<int> first_reader_;
  std::vector<int> last_reader_;
  std::vector<bool> stored_;
};

}  // namespace lockstep::cpu
