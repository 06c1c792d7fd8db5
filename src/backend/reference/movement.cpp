#include "backend/reference/interpreter.h"
#include "core/fail.h"
#include "core/strided.h"
#include "graph/op_rules.h"

namespace lockstep::reference {
namespace {

/// Fills each index of `shape` from the index of `x` that `locate` turns it into.
template <class Locate>
Value pull(const Value& x, const Shape& shape, const Locate& locate) {
  Value output{shape, {}};
  const Shape strides = strides_of(x.shape);
  Shape source;
  for_each_index(shape, [&](const Shape& index) {
    source = index;
    locate(source, index);
    output.numbers.push_back(x.numbers[offset_of(source, strides)]);
  });
  return output;
}

void place_along(const Value& x, Value& output, int axis, int64_t start, int64_t step) {
  const Shape strides = strides_of(output.shape);
  auto number = x.numbers.begin();
  for_each_index(x.shape, [&](const Shape& index) {
    output.numbers[offset_of(index.with(axis, start + index[axis] * step), strides)] = *number++;
  });
}

/// Calls `visit(position in the table, position in the rows)` for each element of the rows.
template <class Visit>
void for_each_looked_up(const Shape& table, const Value& indices, const Visit& visit) {
  const int64_t width = table.elements() / table[0];
  int64_t position = 0;
  for (const double index : indices.numbers) {
    const int64_t row = std::clamp<int64_t>(static_cast<int64_t>(index), 0, table[0] - 1);
    for (int64_t i = 0; i < width; ++i) visit(row * width + i, position++);
  }
}

}  // namespace

Value apply_movement(const Node& node, const Values& inputs, const Shape& shape) {
  const Value& x = inputs[0];
  Value output = Value::filled(shape, 0);
  switch (node.op) {
    case Op::Reshape: return {shape, x.numbers};
    case Op::Broadcast:
      return pull(x, shape, [&](Shape& source, const Shape&) {
        source.resize(x.shape.size());
        for (int axis = 0; axis < x.shape.rank(); ++axis) source[axis] %= x.shape[axis];
      });
    case Op::Transpose:
      return pull(x, shape, [&](Shape& source, const Shape& index) {
        for (int axis = 0; axis < shape.rank(); ++axis)
          source[node.get<Axes>()[axis]] = index[axis];
      });
    case Op::Reverse:
      return pull(x, shape, [&](Shape& source, const Shape& index) {
        for (const int axis : node.get<Axes>()) source[axis] = shape[axis] - 1 - index[axis];
      });
    case Op::Slice:
      return pull(x, shape, [&](Shape& source, const Shape& index) {
        const auto& spec = node.get<SliceSpec>();
        source[spec.axis] = spec.start + index[spec.axis] * spec.step;
      });
    case Op::Pad: {
      const auto& spec = node.get<PadSpec>();
      place_along(x, output, spec.axis, spec.start, spec.step);
      return output;
    }
    case Op::Concat: {
      const int axis = node.get<Axes>().front();
      int64_t start = 0;
      for (const Value& part : inputs) {
        place_along(part, output, axis, start, 1);
        start += part.shape[axis];
      }
      return output;
    }
    case Op::Gather:
      for_each_looked_up(x.shape, inputs[1], [&](int64_t table, int64_t rows) {
        output.numbers[rows] = x.numbers[table];
      });
      return output;
    case Op::ScatterAdd:
      for_each_looked_up(shape, inputs[1], [&](int64_t table, int64_t rows) {
        output.numbers[table] += x.numbers[rows];
      });
      return output;
    default: fail("the reference device cannot run {}", rules_of(node.op).name);
  }
}

}  // namespace lockstep::reference
