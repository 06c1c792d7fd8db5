#pragma once

#include <memory>
#include <vector>

#include "lockstep/group.h"

namespace lockstep {

class Trace;

/// A value inside a traced step. It has a dtype and a shape, but no numbers yet: code that uses
/// tensors runs once, to record a program that the device then runs many times.
class Tensor {
 public:
  Tensor() = default;

  bool defined() const { return trace_ != nullptr; }
  DType dtype() const;
  const Shape& shape() const;
  int rank() const { return shape().rank(); }
  std::int64_t dim(int axis) const { return shape().dim(axis); }

  /// Which positions are real rather than padding; undefined if all are. Layers pass masks on,
  /// and losses and metrics honour them. Plain ops drop them.
  Tensor mask() const { return mask_ ? *mask_ : Tensor(); }
  Tensor with_mask(const Tensor& mask) const;

 private:
  friend class Trace;

  std::shared_ptr<Trace> trace_;
  int id_ = -1;
  std::shared_ptr<const Tensor> mask_;
};

using Tensors = Group<Tensor>;
/// What a traced step receives: the whole batch, however many replicas share it.
using Batch = Labelled<Tensor>;

}  // namespace lockstep
