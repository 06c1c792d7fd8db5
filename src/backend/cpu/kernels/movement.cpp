#include "backend/cpu/kernels/strided_walk.h"

namespace lockstep::cpu {
namespace {

struct StridedCopy {
  ValueId source;
  int64_t source_start;
  int64_t target_start;
  StridedWalk walk;
};

StridedCopy copy_into(const Graph& graph, ValueId part, const Shape& whole, int axis, int64_t start,
                      int64_t step) {
  const Shape strides = strides_of(whole);
  const Shape& shape = graph.shape(part);
  return {part,
          0,
          start * strides[axis],
          {shape, strides_of(shape), strides.with(axis, strides[axis] * step)}};
}

std::vector<StridedCopy> copies_of(const Graph& graph, const Node& node) {
  const Shape& shape = graph.shape(node.output());
  const ValueId x = node.inputs[0];
  Shape strides = strides_of(graph.shape(x));
  int64_t start = 0;
  if (node.op == Op::Pad) {
    const auto& spec = node.get<PadSpec>();
    return {copy_into(graph, x, shape, spec.axis, spec.start, spec.step)};
  }
  if (node.op == Op::Concat) {
    const int axis = node.get<Axes>().front();
    std::vector<StridedCopy> copies;
    for (const ValueId part : node.inputs) {
      copies.push_back(copy_into(graph, part, shape, axis, start, 1));
      start += graph.shape(part)[axis];
    }
    return copies;
  }
  if (node.op == Op::Broadcast) {
    strides = broadcast_strides(graph.shape(x), shape.rank());
  } else if (node.op == Op::Transpose) {
    const Shape original = strides;
    for (int axis = 0; axis < shape.rank(); ++axis)
      strides[axis] = original[node.get<Axes>()[axis]];
  } else if (node.op == Op::Reverse) {
    for (const int axis : node.get<Axes>()) {
      start += (shape[axis] - 1) * strides[axis];
      strides[axis] = -strides[axis];
    }
  } else {
    const auto& spec = node.get<SliceSpec>();
    start = spec.start * strides[spec.axis];
    strides[spec.axis] *= spec.step;
  }
  return {{x, start, 0, {shape, strides, strides_of(shape)}}};
}

// memcpy, since the bits may be those of any type.
template <class T>
[[gnu::always_inline]] inline void copy_line(const T* source, T* target, StridedWalk::Axis axis) {
  if (axis.source == 1 && axis.target == 1) {
    // A short line takes less time than a call.
    constexpr int64_t kPiece = 8;
    if (axis.size > 8 * kPiece || axis.size % kPiece != 0) {
      std::memcpy(target, source, axis.size * sizeof(T));
      return;
    }
    for (int64_t i = 0; i < axis.size; i += kPiece)
      std::memcpy(target + i, source + i, kPiece * sizeof(T));
    return;
  }
  for (int64_t i = 0; i < axis.size; ++i)
    std::memcpy(target + i * axis.target, source + i * axis.source, sizeof(T));
}

}  // namespace

Kernel plan_movement(const Graph& graph, const Node& node) {
  Kernel kernel = kernel_for(node);
  const Type& type = graph.type(node.output());
  const std::vector<StridedCopy> copies = copies_of(graph, node);
  const int64_t to_clear = node.op == Op::Pad ? byte_size(type) : 0;
  kernel.loops = {copy_loop(to_clear)};
  for (const StridedCopy& copy : copies) kernel.loops.push_back(copy.walk.loop());
  with_width_of(type.dtype, [&]<class T>(T) {
    kernel.run = [copies, output = node.output(), to_clear](const Frame& frame) {
      if (to_clear > 0) zero_bytes(frame.pool, frame.at(output), to_clear);
      for (const StridedCopy& copy : copies) {
        copy.walk.run(frame.pool, frame.at<T>(copy.source) + copy.source_start,
                      frame.at<T>(output) + copy.target_start,
                      [](const T* source, T* target, StridedWalk::Axis axis) {
                        copy_line(source, target, axis);
                      });
      }
    };
  });
  return kernel;
}

}  // namespace lockstep::cpu
