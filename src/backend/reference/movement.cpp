#include <numeric>

#include "backend/reference/kernels.h"
#include "core/strided.h"

namespace lockstep::reference {
namespace {

/// Fills each index of the output from the index of x that `locate` turns it into.
template <class Locate>
void pull(const View& x, const View& output, const Locate& locate) {
  const Shape strides = strides_of(x.shape());
  const int64_t width = x.width();
  std::byte* next = output.data;
  Shape source;
  for_each_index(output.shape(), [&](const Shape& index) {
    source = index;
    locate(source, index);
    next = std::copy_n(x.data + offset_of(source, strides) * width, width, next);
  });
}

void place_along(const View& x, const View& output, int axis, int64_t start, int64_t step) {
  const Shape strides = strides_of(output.shape());
  const int64_t width = x.width();
  int64_t done = 0;
  for_each_index(x.shape(), [&](const Shape& index) {
    const int64_t place = offset_of(index.with(axis, start + index[axis] * step), strides);
    std::copy_n(x.data + done++ * width, width, output.data + place * width);
  });
}

void count_up(const View& output) {
  std::vector<int64_t> numbers(output.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  store(numbers, output);
}

}  // namespace

bool compute_movement(const Task& task) {
  const Node& node = task.node;
  const std::vector<View>& inputs = task.inputs;
  const View& output = task.output;
  const Shape& shape = output.shape();
  switch (task.node.op) {
    case Op::Constant:
      std::copy_n(node.get<Array>().bytes(), byte_size(output.type), output.data);
      return true;
    case Op::Iota: count_up(output); return true;
    case Op::Reshape: std::copy_n(inputs[0].data, byte_size(output.type), output.data); return true;
    case Op::Broadcast:
      pull(inputs[0], output, [&small = inputs[0].shape()](Shape& source, const Shape&) {
        source.resize(small.size());
        for (int axis = 0; axis < small.rank(); ++axis) source[axis] %= small[axis];
      });
      return true;
    case Op::Transpose:
      pull(inputs[0], output, [&order = node.get<Axes>()](Shape& source, const Shape& index) {
        for (int axis = 0; axis < index.rank(); ++axis) source[order[axis]] = index[axis];
      });
      return true;
    case Op::Reverse:
      pull(inputs[0], output, [&, &axes = node.get<Axes>()](Shape& source, const Shape& index) {
        for (const int axis : axes) source[axis] = shape[axis] - 1 - index[axis];
      });
      return true;
    case Op::Slice:
      pull(inputs[0], output, [&spec = node.get<SliceSpec>()](Shape& source, const Shape& index) {
        source[spec.axis] = spec.start + index[spec.axis] * spec.step;
      });
      return true;
    case Op::Pad: {
      const auto& spec = node.get<PadSpec>();
      std::fill_n(output.data, byte_size(output.type), std::byte{0});
      place_along(inputs[0], output, spec.axis, spec.start, spec.step);
      return true;
    }
    case Op::Concat: {
      const int axis = node.get<Axes>().front();
      int64_t start = 0;
      for (const View& part : inputs) {
        place_along(part, output, axis, start, 1);
        start += part.shape()[axis];
      }
      return true;
    }
    default: return false;
  }
}

}  // namespace lockstep::reference
