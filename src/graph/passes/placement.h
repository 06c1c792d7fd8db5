#pragma once

#include <map>
#include <optional>

#include "graph/passes/partition.h"
#include "graph/trace.h"

namespace lockstep {

/// How the replicas hold one value.
struct Placement {
  enum class Kind : std::uint8_t {
    Replicated,
    /// Element i belongs to row (i / stride) % rows of the batch. Reshapes leave that unchanged.
    Split,
    /// The value is the sum of what the replicas hold.
    Partial,
  };

  Kind kind = Kind::Replicated;
  int64_t stride = 0;

  static Placement split(int64_t stride) { return {Kind::Split, stride}; }
  static Placement partial() { return {Kind::Partial}; }
  bool is_split() const { return kind == Kind::Split; }
  bool is_partial() const { return kind == Kind::Partial; }
  bool operator==(const Placement&) const = default;
  bool operator<(const Placement& other) const {
    return std::pair(kind, stride) < std::pair(other.kind, other.stride);
  }
};

/// Where the batch lies in a shape: inside `axis`, with `inner` positions of it for each row.
struct BatchAxis {
  int axis;
  int64_t inner;

  Placement in(const Shape& shape) const {
    return Placement::split(inner * strides_of(shape)[axis]);
  }
};

Tensor sum_over_replicas(const Tensor& x);

/// The values of a graph as one replica holds them in the current trace, in any placement.
class PlacedValues {
 public:
  PlacedValues(const Graph& graph, const BatchSplit& split);

  void define(ValueId value, const Placement& placement, const Tensor& local);
  /// The placement that the value was computed in.
  const Placement& placement(ValueId value) const { return placements_[value]; }
  /// Emits what it takes to have the value in another placement, once.
  Tensor get(ValueId value, const Placement& wanted);
  /// As `get`, with zeros in the rows that only pad the batch.
  Tensor get_masked(ValueId value, const Placement& split);

  /// None if no one axis holds the whole batch.
  std::optional<BatchAxis> find_batch(const Shape& shape, const Placement& placement) const;
  std::optional<BatchAxis> find_batch(ValueId value) const {
    return find_batch(graph_.shape(value), placement(value));
  }
  Shape local_shape(const Shape& shape, const Placement& placement) const;
  /// Every replica's `local`, stacked along a new first axis.
  Tensor collect(const Tensor& local) const;

 private:
  Tensor replicate(ValueId value);
  Tensor take_rows(ValueId value, const Placement& split);
  /// The rows of the batch that this replica's places stand for, unclamped.
  Tensor own_rows() const;

  const Graph& graph_;
  BatchSplit split_;
  std::vector<Placement> placements_;
  std::vector<std::map<Placement, Tensor>> forms_;
};

}  // namespace lockstep
