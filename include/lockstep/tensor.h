#pragma once

#include <iosfwd>
#include <memory>
#include <vector>

#include "lockstep/group.h"

namespace lockstep {

class Trace;
struct LazyNode;

/// The result of ops. It has a dtype and a shape at once, and its numbers later.
///
/// Inside a step, code that uses tensors runs once, to record a program that the device then runs
/// many times. Outside a step, what was recorded runs on the CPU when a value is read.
class Tensor {
 public:
  Tensor() = default;

  bool defined() const { return id_ >= 0; }
  DType dtype() const;
  const Shape& shape() const;
  int rank() const { return shape().rank(); }
  std::int64_t dim(int axis) const { return shape().dim(axis); }
  /// The numbers of a tensor that was made outside a step. Inside one, use `print` or the logs.
  Array value() const;

  /// Which positions are real rather than padding; undefined if all are. Layers pass masks on,
  /// and losses and metrics honour them. Plain ops drop them.
  Tensor mask() const { return mask_ ? *mask_ : Tensor(); }
  Tensor with_mask(const Tensor& mask) const;

 private:
  friend class Trace;
  friend struct LazyNode;

  std::shared_ptr<Trace> trace_;
  std::shared_ptr<LazyNode> lazy_;
  int id_ = -1;
  std::shared_ptr<const Tensor> mask_;
};

/// Writes its value; or, for a tensor of a step, its dtype and shape.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

using Tensors = Group<Tensor>;
/// What a traced step receives: the whole batch, however many replicas share it.
using Batch = Labelled<Tensor>;

}  // namespace lockstep
