#pragma once

#include "backend/cpu/kernel.h"

namespace lockstep::cpu {

/// Walks a source and a target together, each with its own strides.
class StridedWalk {
 public:
  struct Axis {
    int64_t size, source, target;
  };

  StridedWalk(const Shape& shape, const Shape& source_strides, const Shape& target_strides)
      : elements_(shape.elements()) {
    for (int i = 0; i < shape.rank(); ++i) {
      const Axis axis{shape[i], source_strides[i], target_strides[i]};
      if (axis.size == 1) continue;
      if (!axes_.empty() && axes_.back().source == axis.source * axis.size &&
          axes_.back().target == axis.target * axis.size) {
        axes_.back() = {axes_.back().size * axis.size, axis.source, axis.target};
      } else {
        axes_.push_back(axis);
      }
    }
    if (axes_.empty()) axes_.push_back({1, 1, 1});
  }

  /// Calls `line(source, target, axis)` for each innermost line. Threads never share a target.
  template <class T, class Line>
  void run(const Workers& pool, const T* source, T* target, const Line& line) const {
    const Axis& outer = axes_.front();
    const int64_t tasks =
        outer.target == 0 ? 1 : std::clamp<int64_t>(elements_ / kElementsPerTask, 1, outer.size);
    pool.run(tasks, [&](int64_t task, float* /*scratch*/) {
      const int64_t first = part_start(outer.size, task, tasks);
      const Axis part{part_start(outer.size, task + 1, tasks) - first, outer.source, outer.target};
      walk(part, 1, source + first * outer.source, target + first * outer.target, line);
    });
  }

 private:
  template <class T, class Line>
  void walk(const Axis& axis, size_t next, const T* source, T* target, const Line& line) const {
    if (next == axes_.size()) return line(source, target, axis);
    const Axis inner = axes_[next];
    for (int64_t i = 0; i < axis.size; ++i) {
      if (next + 1 == axes_.size()) {
        line(source + i * axis.source, target + i * axis.target, inner);
      } else {
        walk(inner, next + 1, source + i * axis.source, target + i * axis.target, line);
      }
    }
  }

  int64_t elements_;
  std::vector<Axis> axes_;
};

/// Row-major strides, with 0 along the axes of size 1, for a walk over `rank` axes.
inline Shape broadcast_strides(const Shape& shape, int rank) {
  Shape strides = strides_of(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) strides[axis] *= shape[axis] == 1 ? 0 : 1;
  strides.resize(rank, 0);
  return strides;
}

}  // namespace lockstep::cpu
