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
    cut_into_tasks();
  }

  Loop loop() const {
    // Elements that are not next to each other move one at a time.
    const Axis& line = axes_.back();
    const double total =
        memory_time(elements_ * (std::abs(line.source) > 1 || line.target > 1 ? 4 : 2));
    const auto largest_share = [](int64_t size, int64_t parts) {
      return static_cast<double>(ceil_div(size, parts)) /
             static_cast<double>(std::max<int64_t>(size, 1));
    };
    return {outer_parts_ * inner_parts_, total,
            total * largest_share(axes_[0].size, outer_parts_) *
                largest_share(axes_[inner_].size, inner_parts_)};
  }

  /// Calls `line(source, target, axis)` for each innermost line. Threads never share a target.
  template <class T, class Line>
  void run(const Workers& pool, const T* source, T* target, const Line& line) const {
    pool.run(outer_parts_ * inner_parts_, [&](int64_t task, float* /*scratch*/) {
      const T* from = source;
      T* to = target;
      const auto part_of = [&](const Axis& axis, int64_t part, int64_t parts) {
        if (parts == 1) return axis;
        const int64_t first = part_start(axis.size, part, parts);
        from += first * axis.source;
        to += first * axis.target;
        return Axis{part_start(axis.size, part + 1, parts) - first, axis.source, axis.target};
      };
      const Axis outer = part_of(axes_[0], task / inner_parts_, outer_parts_);
      const Axis inner = part_of(axes_[inner_], task % inner_parts_, inner_parts_);
      walk(outer, 1, inner, from, to, line);
    });
  }

 private:
  /// Cuts the first axis and, if that is too short, the longest other one. An axis that is summed
  /// over stays whole, so the cuts change no bit.
  void cut_into_tasks() {
    constexpr int64_t kMostTasks = 256;
    constexpr int64_t kShortestLine = 64;
    const auto most_parts = [&](size_t axis) -> int64_t {
      if (axes_[axis].target == 0) return 1;
      return std::max<int64_t>(axes_[axis].size / (axis + 1 == axes_.size() ? kShortestLine : 1),
                               1);
    };
    const int64_t wanted = std::clamp<int64_t>(elements_ / kElementsPerTask, 1, kMostTasks);
    outer_parts_ = std::min(wanted, most_parts(0));
    for (size_t axis = 1; axis < axes_.size(); ++axis) {
      const int64_t parts = std::min(ceil_div(wanted, outer_parts_), most_parts(axis));
      if (parts > inner_parts_) std::tie(inner_, inner_parts_) = std::pair(axis, parts);
    }
  }

  /// `cut` stands in for the axis `inner_`.
  template <class T, class Line>
  void walk(const Axis& axis, size_t next, const Axis& cut, const T* source, T* target,
            const Line& line) const {
    if (next == axes_.size()) return line(source, target, axis);
    const Axis inner = next == inner_ ? cut : axes_[next];
    for (int64_t i = 0; i < axis.size; ++i) {
      if (next + 1 == axes_.size()) {
        line(source + i * axis.source, target + i * axis.target, inner);
      } else {
        walk(inner, next + 1, cut, source + i * axis.source, target + i * axis.target, line);
      }
    }
  }

  int64_t elements_;
  std::vector<Axis> axes_;
  size_t inner_ = 0;
  int64_t outer_parts_ = 1, inner_parts_ = 1;
};

/// Row-major strides, with 0 along the axes of size 1, for a walk over `rank` axes.
inline Shape broadcast_strides(const Shape& shape, int rank) {
  Shape strides = strides_of(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) strides[axis] *= shape[axis] == 1 ? 0 : 1;
  strides.resize(rank, 0);
  return strides;
}

}  // namespace lockstep::cpu
