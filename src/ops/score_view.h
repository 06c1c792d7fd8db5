#pragma once

#include <array>
#include <optional>

#include "graph/trace.h"

namespace lockstep {

/// A tensor as it lies against the scores of an attention, (batch, heads, queries, keys). It looks
/// through transposes and through reshapes that only add or drop axes of size 1, so that code can
/// ask what made the values.
class ScoreView {
 public:
  static constexpr int kBatch = 0, kHeads = 1, kQueries = 2, kKeys = 3;
  /// For each of those four, which axis of the tensor it is; or -1.
  using Places = std::array<int, 4>;

  /// With `is_mask` it also looks through broadcasts, and out of bodies.
  ScoreView(Tensor x, const Places& places, bool is_mask);

  Op op() const { return Trace::producer_of(x_).op; }
  const Attributes& attributes() const { return Trace::producer_of(x_).attributes; }
  DType dtype() const { return x_.dtype(); }
  const Places& places() const { return places_; }
  bool has(int axis) const { return places_[axis] >= 0; }
  int64_t size(int axis) const { return has(axis) ? x_.dim(places_[axis]) : 1; }
  /// The tensor that `op` made, as it is.
  const Tensor& source() const { return x_; }
  /// With the four axes in their order.
  Tensor tensor() const;

  /// Of an op whose operands have the axes of its result.
  ScoreView operand(int index) const { return {Trace::operand_of(x_, index), places_, is_mask_}; }
  ScoreView as_mask() const { return {x_, places_, true}; }
  /// The constant that fills it, if one does.
  std::optional<double> number() const;

  bool operator==(const ScoreView& other) const;

 private:
  bool step_back();

  Tensor x_;
  Places places_;
  bool is_mask_;
};

}  // namespace lockstep
